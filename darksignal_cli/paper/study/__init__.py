"""The benchmark: a grid of flat worlds and methods, and what it says of the paper's claims."""
