"""Small widgets that panels and dialogs share. Nothing here knows the session."""
