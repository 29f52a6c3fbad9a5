"""Whether a survey's map and templates are fit to use."""
