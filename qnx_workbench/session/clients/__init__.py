"""How screens and commands reach a session."""
