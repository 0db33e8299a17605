"""Reads YAML, JSON and TOML files into trees that know their lines. Nothing in them is run."""
