"""One reader for each form of DATA."""
