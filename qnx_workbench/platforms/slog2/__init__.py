"""slog2info's layout, which Linux builds write too."""
