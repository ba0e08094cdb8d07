"""Reads what pidin prints."""
