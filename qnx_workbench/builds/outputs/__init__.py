"""Examines what a build made: its binaries, how they were linked, and whether they are out of date."""
