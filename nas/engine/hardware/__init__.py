"""Targets, and memory and latency estimates."""
