"""Builds and runs a program again whenever one of its files is saved."""
