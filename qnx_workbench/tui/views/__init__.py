"""What several panels show things with: lists, streams of lines, findings and outlines."""
