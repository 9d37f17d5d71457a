"""Calibration, stacking and conformal prediction, fitted on validation scores."""
