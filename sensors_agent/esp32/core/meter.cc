#include "meter.h"

#include <math.h>

#include "constants.h"

namespace escnas {
namespace {

double a_weighting(double hertz) {
  double gain = 1 / (1 + hertz * hertz / (kLowPassHz * kLowPassHz));
  for (double pole : kHighPassHz) gain *= hertz / hypot(hertz, pole);
  return gain;
}

float decibels(float mean_square) {  // a full-scale sine has one half
  return within(10 * log10f(greater(1e-30f, 2 * mean_square)), kSilenceDb, kLoudestDb);
}

}  // namespace

// Four one-pole high-passes, and then a short FIR that is fitted to what they leave over. The usual
// bilinear low-pass would be several decibels out near the Nyquist frequency.
void Meter::set_up(uint32_t sample_rate) {
  *this = {};
  fast_rate_ = static_cast<float>(1 - exp(-1 / (kFastSeconds * sample_rate)));
  for (int i = 0; i < kPoles; ++i) {
    poles_[i] = static_cast<float>(exp(-2 * M_PI * kHighPassHz[i] / sample_rate));
  }
  constexpr int kPoints = 64;
  for (int point = 0; point < kPoints; ++point) {
    const double angle = M_PI * (point + 0.5) / kPoints;
    double gain = a_weighting(angle * sample_rate / (2 * M_PI)) / a_weighting(1000);
    for (double pole : poles_)
      gain *= sqrt(1 + pole * pole - 2 * pole * cos(angle)) / (2 * sin(angle / 2));
    for (int i = 0; i < kHalfTaps; ++i)
      taps_[i] += static_cast<float>(gain * cos(i * angle) / kPoints);
  }
}

void Meter::take(const float* samples, size_t count) {
  if (count && !has_begun_) last_[0] = samples[0], has_begun_ = true;  // an offset is no click
  const size_t late = lesser(count, late_);
  if (late) take_block(samples, late), late_ -= late, energy_ = 0;
  for (size_t done = late; done < count; done += kBlock) {
    take_block(samples + done, lesser(kBlock, count - done));
  }
}

// Its state is in locals, which stay in registers.
void Meter::take_block(const float* samples, size_t count) {
  const float p1 = poles_[0], p2 = poles_[1], p3 = poles_[2], p4 = poles_[3];
  const float t0 = taps_[0], t1 = taps_[1], t2 = taps_[2], t3 = taps_[3], rate = fast_rate_;
  float x = last_[0], y1 = last_[1], y2 = last_[2], y3 = last_[3], y4 = last_[4];
  float e1 = earlier_[0], e2 = earlier_[1], e3 = earlier_[2];
  float e4 = earlier_[3], e5 = earlier_[4], e6 = earlier_[5];
  float fast = fast_, energy = 0;
  for (size_t done = 0; done < count; done += 16) {  // a millisecond or less
    const size_t some = lesser<size_t>(16, count - done);
    float sum = 0;
#pragma GCC unroll 8
    for (size_t i = done; i < done + some; ++i) {
      const float n1 = p1 * y1 + (samples[i] - x), n2 = p2 * y2 + (n1 - y1);
      const float n3 = p3 * y3 + (n2 - y2), n4 = p4 * y4 + (n3 - y3);
      x = samples[i], y1 = n1, y2 = n2, y3 = n3, y4 = n4;
      const float weighted = e1 + t3 * n4;
      e1 = e2 + t2 * n4, e2 = e3 + t1 * n4, e3 = e4 + t0 * n4;
      e4 = e5 + t1 * n4, e5 = e6 + t2 * n4, e6 = t3 * n4;
      sum += weighted * weighted;
    }
    energy += sum;
    fast += rate * (sum - static_cast<float>(some) * fast);
    highest_ = greater(highest_, fast);
  }
  const auto settled = [](float value) {
    return fabsf(value) < 1e-15f ? 0 : value;
  };  // no subnormals
  last_[0] = x, last_[1] = settled(y1), last_[2] = settled(y2), last_[3] = settled(y3),
  last_[4] = settled(y4);
  earlier_[0] = e1, earlier_[1] = e2, earlier_[2] = e3, earlier_[3] = e4, earlier_[4] = e5,
  earlier_[5] = e6;
  fast_ = fast < 1e-30f ? 0 : fast;
  energy_ += energy, count_ += static_cast<uint32_t>(count);
}

Levels Meter::read() {
  // The FIR runs late. Most of what it still owes these samples is in its partial sums.
  late_ = kHalfTaps - 1;
  float owed = 0;
  for (size_t i = 0; i < late_; ++i) owed += earlier_[i] * earlier_[i];
  energy_ += owed, highest_ = greater(highest_, fast_ + fast_rate_ * owed);
  const Levels levels = {decibels(energy_ / static_cast<float>(greater<uint32_t>(1, count_))),
                         decibels(highest_)};
  energy_ = highest_ = 0, count_ = 0;
  return levels;
}

}  // namespace escnas
