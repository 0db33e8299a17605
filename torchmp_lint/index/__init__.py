"""What is known of a project without running it: modules, imports and entry points."""
