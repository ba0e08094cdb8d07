"""The channel to a target's runner, and its protocol."""
