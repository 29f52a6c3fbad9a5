"""Writing results, atomically and never over an input."""
