"""Process-level resources: atomic file writes, memory checks, thread limits and progress bars."""
