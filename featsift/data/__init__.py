"""Tables: reading them, typing their columns, splitting their rows."""
