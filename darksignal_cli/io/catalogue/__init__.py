"""Catalogues of galaxies and randoms: read in chunks, and pixelised."""
