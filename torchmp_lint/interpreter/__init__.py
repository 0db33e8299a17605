"""Runs a program over abstract values, by Python's own semantics, and records a Timeline."""
