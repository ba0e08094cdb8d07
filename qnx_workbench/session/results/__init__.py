"""Results as agents get them: in order, full or brief, and within a budget. All of it works on JSON."""
