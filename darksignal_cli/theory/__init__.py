"""Linear theory, through pyccl and camb, which the `theory` extra installs."""
