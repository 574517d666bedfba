"""The figures of docs/results/shortcuts.md."""
