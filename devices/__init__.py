"""Sensors, their socket, rollouts, readings and the map."""
