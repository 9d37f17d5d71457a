"""The one way in and out of a MuData: extracting matrices, and storing results."""
