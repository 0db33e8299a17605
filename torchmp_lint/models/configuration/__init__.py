"""Values from configuration files. Each is a flag: the command line may override it."""
