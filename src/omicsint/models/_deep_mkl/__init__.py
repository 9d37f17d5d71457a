"""Deep multiple kernel learning."""
