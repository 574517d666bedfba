"""An audit as a gate in CI. Usage: python ci_gate.py MODEL DATA OUT [GROUP_COLUMN...]

The same from a shell, where a failed rule gives the exit status 3:

    skindeep audit MODEL DATA --out OUT --probe reliance --limit 2000 \\
        --require 'clean.balanced_accuracy.low>=0.9' --require 'shortcuts.flagged<=0'
"""

import sys

import skindeep

model, data, out, *groups = sys.argv[1:]
rules = [
    # Balanced, so that a rare class counts. The interval's lower end, so that a few lucky images do not pass.
    "clean.balanced_accuracy.low>=0.9",
    # This fails if any cue is flagged or undecided. Declare one that is real evidence with keep=["color"].
    "shortcuts.flagged<=0",
    *(f"groups.{column}.worst>=0.8" for column in groups),
]
result = skindeep.audit(model, data, out=out, probes=["reliance"], groups=groups, limit=2000, require=rules)
print(result)
sys.exit(0 if result.passed else 3)
