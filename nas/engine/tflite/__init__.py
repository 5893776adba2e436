"""Parsing, inspecting, editing and profiling .tflite files."""
