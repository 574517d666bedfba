"""The main job from end to end, on generated data."""
