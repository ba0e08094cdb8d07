"""The table of operations: every tool that an agent, the screen or a script can call."""
