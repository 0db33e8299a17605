"""Models of launchers, and of what processes synchronise and communicate with."""
