"""Explains crashes from cores, QNX's crash lines and the reports of sanitizers."""
