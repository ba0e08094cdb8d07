"""The Targets panel."""
