"""The figures of docs/results/copies.md."""
