"""Finds cores on targets, and has them read."""
