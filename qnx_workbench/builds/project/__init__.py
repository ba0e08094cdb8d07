"""Reads a project's files: which they are, which a build depends on, and when they changed."""
