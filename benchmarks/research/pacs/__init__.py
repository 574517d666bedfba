"""The experiments behind docs/results/pacs.md."""
