"""Where a build's commands run: on the host, or on the target."""
