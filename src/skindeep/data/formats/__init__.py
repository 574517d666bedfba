"""The image formats that Pillow reads wrongly, in part, or not at all."""
