"""The six panels, each in a folder of its own."""
