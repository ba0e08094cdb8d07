"""Autotools, and other configure scripts, as a build system."""
