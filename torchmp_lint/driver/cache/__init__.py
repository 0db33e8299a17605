"""What is remembered between runs, and the tests of whether it still holds."""
