"""The Debugger panel: a live session beside its source, or the table of a probed run."""
