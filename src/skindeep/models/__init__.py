"""MODEL in, `Classifier` out."""
