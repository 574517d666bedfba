"""Results as types, and what is computed from several of them."""
