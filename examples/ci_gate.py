"""An audit as a gate in CI. Usage: python ci_gate.py MODEL DATA OUT

The same from a shell, where a failed rule gives the exit status 3:

    skindeep audit MODEL DATA --out OUT --probe radial --limit 2000 \\
        --require 'clean.accuracy>=0.9' --require 'probes.radial.drop<=0.2'
"""

import sys

import skindeep

model, data, out = sys.argv[1:]
rules = ["clean.accuracy>=0.9", "probes.radial.drop<=0.2"]
result = skindeep.audit(model, data, out=out, probes=["radial"], limit=2000, require=rules)
for rule in result.to_dict()["rules"]:
    print("passed" if rule["passed"] else "FAILED", rule["rule"], "found", rule["value"])
sys.exit(0 if result.passed else 3)
