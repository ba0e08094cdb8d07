"""A gdb that is attached to a live process: resuming it, its breakpoints, its symbols and its stops."""
