"""Values as styled text. Nothing here knows the session or a widget."""
