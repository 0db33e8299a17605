"""Finds, decodes and rewrites the files of a project."""
