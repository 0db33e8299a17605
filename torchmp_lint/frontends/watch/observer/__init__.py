"""The part of `--run` that is copied into the watched program's processes.

It runs on the program's Python, 3.8 or later, and knows nothing of the linter. It imports only
modules that are built in or already loaded, since any other would hide a user's module of the same
name. So it has no dataclasses or enums, and `typing` is for the type checker alone.
"""
