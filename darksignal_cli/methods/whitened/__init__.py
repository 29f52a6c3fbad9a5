"""The default corrector: generalised least squares that keeps only the terms that the evidence supports."""
