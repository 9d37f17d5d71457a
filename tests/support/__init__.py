"""Cohorts, estimators and paths that the tests share."""
