"""The ways in: the Python API, the command and the flake8 plugin."""
