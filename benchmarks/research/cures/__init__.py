"""For docs/results/cures.md."""
