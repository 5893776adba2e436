// From the microphone's samples to a window's features and levels.
#pragma once

#include "front_end.h"
#include "meter.h"
#include "resampler.h"

namespace escnas {

class Ear {
 public:
  bool set_up(const FrontEndSpec& spec, uint32_t microphone_rate, Region& memory) {
    rate_ = microphone_rate;
    return front_end.set_up(spec, memory) && resampler_.set_up(rate_, spec.sample_rate, memory);
  }

  void restart() {
    front_end.begin_window();
    resampler_.restart();
    meter_.set_up(rate_);
    owed_ = 0;
    plan_next_reading();
  }

  // Windows follow each other with no gap. `on_window(levels)` finds `front_end` full.
  template <typename OnWindow>
  void hear(const float* samples, size_t count, OnWindow on_window) {
    const auto analyse = [&](const float* some, size_t left) {
      while (left) {
        const size_t taken = front_end.take(some, left);
        some += taken, left -= taken;
        if (front_end.is_full()) on_window(levels_), front_end.begin_window();
      }
    };
    while (count) {
      size_t some = lesser<size_t>(count, until_reading_);
      if (resampler_.is_needed()) some = resampler_.take(samples, some);
      meter_.take(samples, some);
      // The resampler looks ahead, so a window's levels are ready no later than its features.
      if (!(until_reading_ -= static_cast<uint32_t>(some)))
        levels_ = meter_.read(), plan_next_reading();
      if (resampler_.is_needed()) {
        float resampled[64];
        while (const size_t given = resampler_.give(resampled, 64)) analyse(resampled, given);
      } else {
        analyse(samples, some);
      }
      samples += some, count -= some;
    }
  }

  FrontEnd front_end;

 private:
  // A window need not be a whole number of the microphone's samples.
  void plan_next_reading() {
    const FrontEndSpec& spec = front_end.spec();
    owed_ += uint64_t{spec.window_samples} * rate_;
    until_reading_ = static_cast<uint32_t>(owed_ / spec.sample_rate);
    owed_ %= spec.sample_rate;
  }

  Resampler resampler_;
  Meter meter_;
  Levels levels_;
  uint32_t rate_, until_reading_;
  uint64_t owed_;
};

}  // namespace escnas
