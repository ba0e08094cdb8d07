"""Runs a program under one fault after another."""
