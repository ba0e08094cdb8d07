"""Keeps a compile_commands.json in the workspace, for clangd and other tools."""
