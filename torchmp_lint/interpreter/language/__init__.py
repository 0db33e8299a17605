"""Python's own semantics, over abstract values."""
