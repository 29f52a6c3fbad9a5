"""Reading users' maps and writing ours."""
