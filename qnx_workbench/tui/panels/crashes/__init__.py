"""The Crashes panel."""
