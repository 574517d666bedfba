"""The experiments behind docs/results/intervals.md."""
