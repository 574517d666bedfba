"""The checks against references in docs/results.md."""
