// Reads the format of bundle.py, where it lies in flash.
#pragma once

#include "constants.h"
#include "front_end.h"

namespace escnas {

struct Bundle {
  const uint8_t* tflite;
  size_t tflite_bytes;
  uint64_t model;
  FrontEndSpec front_end;
  uint32_t classes;
  // The self-test. Its audio is borrowed from the region, as little-endian int16.
  const uint8_t* audio;
  size_t audio_samples;
  float profile[kProfilePoints], scores[kMaxClasses];
};

// Nothing but its header is read before its signature has been checked.
Fault open_bundle(const uint8_t* slot, size_t slot_bytes, const uint8_t* public_key, Region& memory,
                  Bundle* bundle);

}  // namespace escnas
