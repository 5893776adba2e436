"""Spaces, strategies, training, export and hardware costs, with no Django."""
