"""Plans builds, and builds for a target or a platform."""
