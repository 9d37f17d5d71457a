"""The ridge engine under `deep_ida`, `ida` and the default `mkl`, for NumPy arrays and torch tensors alike."""
