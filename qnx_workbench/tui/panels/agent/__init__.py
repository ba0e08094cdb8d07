"""The Agent panel."""
