"""Decoding audio, and rendering it for a browser."""
