"""Stored results in; text, HTML and figures out. Nothing here runs a model."""
