"""The figures of docs/results/scan.md."""
