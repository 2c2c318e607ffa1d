"""A stand-in for a network plugin that enforces NetworkPolicy."""
