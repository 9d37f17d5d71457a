"""Neural networks: training with torch, and prediction with NumPy."""
