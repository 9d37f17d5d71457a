"""Feature importances from bootstrap replicates, and the hooks through which an estimator supplies them."""
