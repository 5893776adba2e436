// From the microphone's rate to the model's, by a windowed sinc.
#pragma once

#include "region.h"

namespace escnas {

class Resampler {
 public:
  bool set_up(uint32_t from, uint32_t to, Region& memory);
  bool is_needed() const { return from_ != to_; }
  void restart();
  // Takes what it has room for, and returns how many that was.
  size_t take(const float* samples, size_t count);
  // As many as it can give. The first is centred on the first that it took.
  size_t give(float* samples, size_t capacity);

 private:
  uint32_t from_, to_;  // in lowest terms
  uint32_t taps_, phases_;
  float* filters_;
  float* held_;
  uint32_t start_, filled_, fraction_;  // the next output is at start_ + fraction_ / to_
};

}  // namespace escnas
