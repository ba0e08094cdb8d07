"""The modal screens that ask the person something."""
