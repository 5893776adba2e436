"""What runs on a sensor. The server scores models with this same code."""

__version__ = "0.1.0"
