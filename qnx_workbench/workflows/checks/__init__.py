"""Checks the host, and proves that a target works."""
