"""Imaging regions and redshift bins: a fit and a verdict for each, and one verdict for all."""
