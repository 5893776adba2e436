"""Metrics, threshold calibration, robustness and label quality."""
