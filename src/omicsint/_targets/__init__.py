"""The outcome abstraction: a `Target` and a `Likelihood` for each outcome type."""
