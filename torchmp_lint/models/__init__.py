"""What libraries mean: rows of data in `tables`, and handlers for the calls that need code."""
