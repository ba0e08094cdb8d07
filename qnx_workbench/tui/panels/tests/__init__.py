"""The Tests panel."""
