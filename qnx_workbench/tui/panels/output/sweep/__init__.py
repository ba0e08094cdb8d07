"""The Output panel's Sweep tab."""
