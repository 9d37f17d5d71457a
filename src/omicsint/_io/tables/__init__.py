"""Reading a cohort from delimited text and xlsx files."""
