"""Who may do what, and how the person is asked and heard."""
