"""What a method's weights do to the P(k) multipoles of a spectroscopic survey."""
