"""Test suites: their frameworks, the choice and order of their cases, and their verdicts."""
