"""What a build printed, as diagnostics with hints."""
