// The Meter of levels.py, with filters that run sample by sample.
#pragma once

#include "region.h"

namespace escnas {

struct Levels {
  float equivalent_db, highest_db;  // LAeq and LAFmax, in dBFS
};

class Meter {
 public:
  void set_up(uint32_t sample_rate);
  void take(const float* samples, size_t count);
  // Since the last time.
  Levels read();

 private:
  static constexpr int kPoles = 4, kHalfTaps = 4;
  static constexpr size_t kBlock = 128;

  void take_block(const float* samples, size_t count);

  float poles_[kPoles], taps_[kHalfTaps], fast_rate_;
  float last_[kPoles + 1];  // the input, and the output of each high-pass
  float earlier_[2 * kHalfTaps - 2];
  float fast_, highest_, energy_;
  uint32_t count_;
  size_t late_;  // outputs to come that belong to the last reading
  bool has_begun_;
};

}  // namespace escnas
