"""Flat and spherical footprints behind one protocol."""
