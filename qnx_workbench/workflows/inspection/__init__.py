"""Looks into live targets: processes, threads, stacks and logs."""
