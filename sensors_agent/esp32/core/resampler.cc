#include "resampler.h"

#include <math.h>
#include <string.h>

namespace escnas {
namespace {

constexpr uint32_t kLength = 48;    // in samples at the lower rate
constexpr uint32_t kMaxPhases = 8;  // between these, it interpolates
constexpr uint32_t kBlock = 256;
constexpr double kCutOff = 0.956;  // of the lower Nyquist frequency, where soxr is 6 dB down too

float dot(const float* __restrict a, const float* __restrict b, uint32_t count) {
  float even = 0, odd = 0;
  for (const float* end = a + count; a < end; a += 8, b += 8) {
    even += a[0] * b[0], odd += a[1] * b[1], even += a[2] * b[2], odd += a[3] * b[3];
    even += a[4] * b[4], odd += a[5] * b[5], even += a[6] * b[6], odd += a[7] * b[7];
  }
  return even + odd;
}

}  // namespace

bool Resampler::set_up(uint32_t from, uint32_t to, Region& memory) {
  uint32_t common = from;
  for (uint32_t other = to; other;) {
    const uint32_t rest = common % other;
    common = other, other = rest;
  }
  from_ = from / common, to_ = to / common;
  if (!is_needed()) return true;
  const double band = fmin(1, 1.0 * to / from);
  taps_ = 8 * static_cast<uint32_t>(ceil(kLength / band / 8));
  phases_ = lesser(to_, kMaxPhases);
  const uint32_t rows = phases_ + (phases_ < to_);
  filters_ = memory.take<float>(rows * taps_);
  held_ = memory.take<float>(taps_ + kBlock);
  if (!filters_ || !held_) return false;
  for (uint32_t i = 0; i < rows * taps_; ++i) {
    const double offset = i % taps_ - (taps_ / 2.0 - 1) - 1.0 * (i / taps_) / phases_;
    const double turn = 2 * M_PI * offset / taps_, angle = M_PI * kCutOff * band * offset;
    const double blackman = 0.42 + 0.5 * cos(turn) + 0.08 * cos(2 * turn);
    filters_[i] =
        static_cast<float>(kCutOff * band * blackman * (angle == 0 ? 1 : sin(angle) / angle));
  }
  restart();
  return true;
}

void Resampler::restart() {
  if (!is_needed()) return;
  start_ = fraction_ = 0, filled_ = taps_ / 2 - 1;
  memset(held_, 0, filled_ * sizeof(float));
}

size_t Resampler::take(const float* samples, size_t count) {
  filled_ -= start_;
  for (uint32_t i = 0; i < filled_; ++i) held_[i] = held_[i + start_];
  start_ = 0;
  const auto some = static_cast<uint32_t>(lesser<size_t>(count, taps_ + kBlock - filled_));
  for (uint32_t i = 0; i < some; ++i) held_[filled_ + i] = samples[i];
  filled_ += some;
  return some;
}

size_t Resampler::give(float* samples, size_t capacity) {
  size_t count = 0;
  for (; count < capacity && start_ + taps_ <= filled_; ++count) {
    const uint32_t phase = fraction_ * phases_ / to_, between = fraction_ * phases_ % to_;
    const float* filter = filters_ + phase * taps_;
    float value = dot(filter, held_ + start_, taps_);
    if (between) {
      const float share = static_cast<float>(between) / static_cast<float>(to_);
      value += share * (dot(filter + taps_, held_ + start_, taps_) - value);
    }
    samples[count] = value;
    fraction_ += from_;
    start_ += fraction_ / to_, fraction_ %= to_;
  }
  return count;
}

}  // namespace escnas
