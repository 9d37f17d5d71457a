"""The command line and the Python side of the R package."""
