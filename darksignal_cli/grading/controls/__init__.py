"""The five controls and their verdict."""
