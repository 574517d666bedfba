"""Our path beside the plain way and the limit, on generated data."""
