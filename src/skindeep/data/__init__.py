"""DATA in, images and label names out."""
