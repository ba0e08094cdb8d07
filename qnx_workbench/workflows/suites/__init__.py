"""Runs the tests of a project on one target or several."""
