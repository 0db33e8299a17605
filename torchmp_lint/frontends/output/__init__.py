"""Turns reports into text, one module a format."""
