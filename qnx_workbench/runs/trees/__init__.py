"""Mirrors of host folders on a target, in which programs run from their own places."""
