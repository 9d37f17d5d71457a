"""Inner splits, outer folds, resampling and selection rules."""
