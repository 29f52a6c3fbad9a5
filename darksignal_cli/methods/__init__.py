"""Correctors, their registry, and the wrappers that choose their pixels."""
