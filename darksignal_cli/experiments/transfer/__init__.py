"""The transfer function and bias of a method, for a team to publish and to correct their spectra with."""
