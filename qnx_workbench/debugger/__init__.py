"""gdb, stacks, symbols and sources, for every capability that reads a program's state."""
