"""The figures of docs/results/teacher.md."""
