"""Probes, the predictions made under them, and the figures drawn from those."""
