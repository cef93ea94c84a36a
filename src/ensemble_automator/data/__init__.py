"""Reading tables, deciding what their columns are, and splitting their rows."""
