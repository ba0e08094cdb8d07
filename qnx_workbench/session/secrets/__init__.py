"""Keeps secrets out of the journal, exports and watching screens."""
