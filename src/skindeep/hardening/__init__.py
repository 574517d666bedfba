"""`harden`, a file for each step: prepare, audit, choose, fit, judge."""
