"""Builds with CMake."""
