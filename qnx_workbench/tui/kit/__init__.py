"""What the screen is drawn with. Nothing here knows the session."""
