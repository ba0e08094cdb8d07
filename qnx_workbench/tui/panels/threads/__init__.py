"""The Threads panel."""
