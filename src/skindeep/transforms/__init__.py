"""Tensors in, tensors out. This package imports torch and nothing else of ours."""
