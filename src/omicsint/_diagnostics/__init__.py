"""Checks of samples against the training data: novelty, relatedness and missingness."""
