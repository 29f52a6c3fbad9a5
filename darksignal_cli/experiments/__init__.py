"""What is done to a survey without a verdict: correcting, injecting, decomposing and exporting."""
