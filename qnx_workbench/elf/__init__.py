"""Reads ELF files: programs, libraries and cores."""
