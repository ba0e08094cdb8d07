"""Brings the counts of a coverage build back from targets, and reports the lines that did not run."""
