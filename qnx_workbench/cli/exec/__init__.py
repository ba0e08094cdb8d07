"""The client of `exec`. A test runner starts one for each test, so these modules import nothing slow."""
