"""What the columns of a file mean: HEALPix conventions, and the layouts of particular surveys."""
