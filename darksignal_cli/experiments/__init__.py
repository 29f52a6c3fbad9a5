"""Everything that runs many fits."""
