"""The paper's case study, on any survey's maps."""
