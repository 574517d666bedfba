"""The training loop, its settings and its methods."""
