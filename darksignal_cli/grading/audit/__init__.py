"""Grading weights that are already fixed."""
