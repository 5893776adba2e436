"""The ESP32-S3 agent: a C++ core, its ESP-IDF port, and a virtual board that runs it here."""
