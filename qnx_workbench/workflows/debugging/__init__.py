"""Debugs live processes: probes in a run, and sessions that a person and agents share."""
