"""Opens files that were saved from a target."""
