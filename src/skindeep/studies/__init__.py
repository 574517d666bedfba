"""A study is a TOML grid of training runs and audits."""
