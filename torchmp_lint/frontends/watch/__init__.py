"""`--run`: starts a command, watches its processes, and reports what they did."""
