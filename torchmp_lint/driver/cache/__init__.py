"""What is remembered between runs, and the tests of whether it still holds."""

TIMELINES = "timelines"
"""The key, in a workspace's cache, of the Timelines that are kept for fixes."""
