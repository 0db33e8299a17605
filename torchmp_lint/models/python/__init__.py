"""Models of Python's builtins and standard library."""
