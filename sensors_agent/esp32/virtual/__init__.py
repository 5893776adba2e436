"""The core on this machine: a file for flash, and TFLite Micro's own interpreter."""
