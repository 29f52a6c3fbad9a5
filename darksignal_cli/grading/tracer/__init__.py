"""What an independent tracer of the same structure shows of weights and templates."""
