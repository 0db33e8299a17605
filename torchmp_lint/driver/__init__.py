"""Chooses programs, runs them, filters their findings and verifies fixes."""
