"""The Output panel: its four tabs, and the file browser."""
