"""The widgets that panels are made of: rows, streams of lines, pages, stacks and results."""
