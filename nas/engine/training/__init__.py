"""Networks, augmentation, distillation and export: all torch and TensorFlow code."""
