"""The test frameworks whose programs are run case by case."""
