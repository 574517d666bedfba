"""The experiments behind docs/results/digits.md."""
