"""The experiments behind docs/results/fourier.md."""
