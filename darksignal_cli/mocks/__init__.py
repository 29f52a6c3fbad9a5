"""Worlds and mock surveys whose truth is known."""
