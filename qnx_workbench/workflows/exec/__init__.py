"""Runs one of the host's programs on a target as if it were local, for `qnx-workbench exec`."""
