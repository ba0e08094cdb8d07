"""What changed in the sources, and what came of it: kept sources, diffs, attempts, saves and restores."""
