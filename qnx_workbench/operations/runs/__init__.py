"""The tools that run programs, with their arguments and plans."""
