"""An audit as a gate in CI. Usage: python ci_gate.py MODEL DATA OUT

The same from a shell, where a failed rule gives the exit status 3:

    skindeep audit MODEL DATA --out OUT --probe radial --limit 2000 \\
        --require 'clean.balanced_accuracy>=0.9' --require 'probes.radial.balanced_accuracy>=0.7'
"""

import sys

import skindeep

model, data, out = sys.argv[1:]
# Balanced, since a model that always gives the commonest class can have a high accuracy, and no drop at all.
rules = ["clean.balanced_accuracy>=0.9", "probes.radial.balanced_accuracy>=0.7"]
result = skindeep.audit(model, data, out=out, probes=["radial"], limit=2000, require=rules)
print(result)
sys.exit(0 if result.passed else 3)
