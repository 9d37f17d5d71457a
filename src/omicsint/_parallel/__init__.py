"""Execution of tasks in the calling process, on joblib workers or on Dask, with checkpoints."""
