"""Runs a program with its services, and explains how it ended."""
