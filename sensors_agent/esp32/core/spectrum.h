// The power spectrum of a tapered frame.
#pragma once

#include "region.h"

namespace escnas {

class Spectrum {
 public:
  // `size` is a power of two from 16.
  bool set_up(uint32_t size, Region& memory);
  static constexpr float kGain = 4;  // of every amplitude below

  // Under a periodic Hann taper. Bin k's power is at [2 * k], up to k = size / 2, until the next
  // call. `lowest` gets bin 0, and the real and imaginary parts of bin 1: all that the frame's mean
  // reaches.
  const float* power(const float* frame, float lowest[3]);
  // The same layout, for `(frame - mean) * taper`. Both arrays have `size` values, and `taper` is
  // scaled by `kTaperGain`.
  const float* power(const float* frame, float mean, const float* taper);
  static constexpr float kTaperGain = 2;

 private:
  void load(const float* frame);
  void load(const float* frame, float mean, const float* taper);
  void transform();
  const float* compute_power(float lowest[3]);
  float sine(uint32_t index) const { return sines_[index]; }
  float cosine(uint32_t index) const { return sines_[index + size_ / 4]; }

  uint32_t size_;
  float* sines_;  // a turn and a quarter, in `size_` steps a turn
  float* work_;   // the frame as half as many complex numbers
  uint16_t* reversed_;
};

}  // namespace escnas
