"""The figures of docs/results/causes.md."""
