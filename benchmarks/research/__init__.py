"""Experiments behind the figures of docs/results.md. They need the real data: set SKINDEEP_DATA."""
