"""Readings are committed as arrivals, then filed into blocks and rolled up into days."""
