"""Aligned matrices, the supervised dataset, and their standardisation."""
