"""Three dimensions: a survey's volume, its mocks and its P(k) multipoles. Lengths are in Mpc/h throughout."""
