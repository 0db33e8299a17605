"""Libraries that start processes, where a row alone does not describe them."""
