"""What a correction does to the parameters that a team publishes."""
