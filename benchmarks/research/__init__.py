"""Experiments behind the figures in docs/. They need the real data: set SKINDEEP_DATA."""
