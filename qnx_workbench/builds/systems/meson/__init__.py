"""Meson as a build system."""
