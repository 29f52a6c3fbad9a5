"""One module for each file format, returning decoded columns and a header."""
