"""Integrative discriminant analysis: linear, sparse and deep."""
