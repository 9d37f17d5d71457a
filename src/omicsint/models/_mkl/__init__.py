"""Multiple kernel learning with support vector machines."""
