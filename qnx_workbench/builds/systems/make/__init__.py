"""Builds with make."""
