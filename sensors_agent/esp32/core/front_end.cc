#include "front_end.h"

#include <math.h>
#include <string.h>

#include "constants.h"

namespace escnas {
namespace {

uint32_t bits_of(float value) {
  uint32_t bits;
  __builtin_memcpy(&bits, &value, sizeof bits);
  return bits;
}

float from_bits(uint32_t bits) {
  float value;
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

// A power has no sign, so 16 bits hold its whole range to within 0.01 dB.
uint16_t packed(float power) { return static_cast<uint16_t>((bits_of(power) + 0x4000) >> 15); }
float unpacked(uint16_t power) { return from_bits(uint32_t{power} << 15); }

// Within 0.0003, where an int8 step is about 0.025.
float quick_log10(float value) {
  const uint32_t bits = bits_of(value);
  const float m = from_bits((bits & 0x7fffff) | 0x3f800000);
  const float octaves = static_cast<float>(static_cast<int32_t>(bits >> 23) - 127);
  return 0.30103f * octaves + ((0.047637f * m - 0.316643f) * m + 0.917540f) * m - 0.648342f;
}

int8_t to_int8(float steps) {
  return static_cast<int8_t>(
      within(static_cast<int32_t>(steps + 1024.5f) - 1024, int32_t{-128}, int32_t{127}));
}

}  // namespace

bool FrontEnd::set_up(const FrontEndSpec& spec, Region& memory) {
  spec_ = spec;
  begin_window();
  feature_gain_ = 1, feature_offset_ = 0;
  samples_ = memory.take<float>(spec.mels ? spec.fft_size : spec.window_samples);
  if (!samples_ || !spec.mels) return samples_;
  if (is_kaldi()) {
    floor_ = kKaldiFloor;
    feature_gain_ = logf(10) / kKaldiScale, feature_offset_ = kKaldiOffset / kKaldiScale;
    if (!set_up_taper(memory)) return false;
  } else {
    floor_ = powf(10, spec.floor_db / 10);
    lowest_ = memory.take<float>(3 * spec.frames);
    if (!lowest_) return false;
  }
  power_ = memory.take<uint16_t>(spec.values());
  return power_ && spectrum_.set_up(spec.fft_size, memory) && set_up_bands(memory);
}

// A symmetric Hann window. It and `samples_` are zero-padded to `fft_size`.
bool FrontEnd::set_up_taper(Region& memory) {
  taper_ = memory.take<float>(spec_.fft_size);
  if (!taper_) return false;
  const uint32_t last = spec_.frame_samples - 1;
  for (uint32_t i = 0; i < spec_.fft_size; ++i) {
    const double height = i < last ? (1 - cos(2 * M_PI * i / last)) / 2 : 0;
    taper_[i] = Spectrum::kTaperGain * static_cast<float>(height);
    samples_[i] = 0;
  }
  taper_sum_ = Spectrum::kTaperGain * static_cast<float>(last) / 2;
  return true;
}

bool FrontEnd::set_up_bands(Region& memory) {
  const uint32_t bins = spec_.fft_size / 2, most = spec_.fft_size + 3 * spec_.mels;
  bands_ = memory.take<Band>(spec_.mels);
  weights_ = memory.take<float>(most);
  if (!bands_ || !weights_) return false;
  const double low = 700.0 + spec_.low_hz, high = 700.0 + spec_.high_hz;
  const auto edge = [&](uint32_t number) {  // in bins
    const double hertz = low * pow(high / low, number / (spec_.mels + 1.0)) - 700;
    return hertz * spec_.fft_size / spec_.sample_rate;
  };
  const double mels_per_log = (spec_.mels + 1.0) / log(high / low);
  const auto to_edge_index = [&](uint32_t bin) {  // the inverse of `edge`
    return mels_per_log * log((700 + 1.0 * bin * spec_.sample_rate / spec_.fft_size) / low);
  };
  // Kaldi's filters are triangular in mels. kLogMel's are triangular in hertz, and wider.
  const double min_slope_bins = is_kaldi() ? 0 : 1;
  uint32_t used = 0;
  for (uint32_t mel = 0; mel < spec_.mels; ++mel) {
    const double centre = edge(mel + 1);
    const double rise = fmax(min_slope_bins, centre - edge(mel));
    const double fall = fmax(min_slope_bins, edge(mel + 2) - centre);
    Band& band = bands_[mel] = {};
    for (auto bin = static_cast<uint32_t>(fmax(0, centre - rise));
         bin <= bins && bin < centre + fall; ++bin) {
      const double height = 1 - (is_kaldi() ? fabs(to_edge_index(bin) - (mel + 1))
                                            : fmax((centre - bin) / rise, (bin - centre) / fall));
      if (height <= 0) continue;
      const float weight = static_cast<float>(height) / (Spectrum::kGain * Spectrum::kGain);
      if (bin < 2 && !is_kaldi()) {
        band.lowest[bin] = weight;
      } else {
        if (used == most) return false;
        if (!band.count++) band.first = static_cast<uint16_t>(bin);
        weights_[used++] = weight;
      }
    }
  }
  return true;
}

void FrontEnd::begin_window() {
  taken_ = frame_ = filled_ = 0;
  skipped_ = is_kaldi() ? 1 : 0;  // pre-emphasis consumes the first sample
  sum_ = power_sum_ = max_frame_power_ = 0;
}

size_t FrontEnd::take(const float* samples, size_t count) {
  // A window may end part-way through a frame.
  const auto total = static_cast<uint32_t>(lesser<size_t>(count, spec_.window_samples - taken_));
  for (uint32_t done = 0; done < total;) {
    const uint32_t some = lesser(total - done, skipped_ ? skipped_ : spec_.frame_samples - filled_);
    const float* from = samples + done;
    if (skipped_) {  // between frames, when the hop is longer than they are
      float sum = 0;
      for (uint32_t i = 0; i < some; ++i) sum += from[i];
      sum_ += sum, skipped_ -= some, previous_sample_ = from[some - 1];
    } else {
      append_samples(from, some);
    }
    done += some, taken_ += some;
    if (spec_.mels && filled_ == spec_.frame_samples) analyse_frame();
    if (is_full()) end_window();
  }
  return total;
}

inline void FrontEnd::append_samples(const float* __restrict samples, uint32_t count) {
  float* __restrict to = samples_ + filled_;
  filled_ += count;
  if (is_kaldi()) {
    const float preemphasis = spec_.preemphasis;
    float previous = previous_sample_;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; ++i) {
      const float sample = samples[i];
      to[i] = sample - preemphasis * previous, previous = sample;
    }
    previous_sample_ = previous;
  } else {
    float sum = 0;
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; ++i) sum += to[i] = samples[i];
    sum_ += sum;
  }
}

// Summed relative to the middle sample, so that it is exact for a constant frame. Otherwise
// `end_window` would scale the rounding error of a DC offset up to `peak_power`.
float FrontEnd::compute_tapered_mean() const {
  const float middle = samples_[spec_.frame_samples / 2];
  float sum = 0;
#pragma GCC unroll 4
  for (uint32_t i = 0; i < spec_.frame_samples; ++i) sum += (samples_[i] - middle) * taper_[i];
  return middle + sum / taper_sum_;
}

void FrontEnd::analyse_frame() {
  const float* __restrict bins = is_kaldi()
                                     ? spectrum_.power(samples_, compute_tapered_mean(), taper_)
                                     : spectrum_.power(samples_, lowest_ + 3 * frame_);
  const float* __restrict weight = weights_;
  uint16_t* power = power_ + frame_++ * spec_.mels;
  float total = 0;
  for (const Band *band = bands_, *end = bands_ + spec_.mels; band < end; ++band) {
    float sum = 0;
    const float* bin = bins + 2 * band->first;
    for (const float* last = weight + band->count; weight < last; bin += 2) sum += *weight++ * *bin;
    *power++ = packed(sum);
    total += sum;
  }
  power_sum_ += total, max_frame_power_ = greater(max_frame_power_, total);
  const uint32_t hop = lesser(spec_.hop, spec_.frame_samples);
  filled_ -= hop, skipped_ = spec_.hop - hop;
  // In order, so an overlap does no harm. A small libc's memmove goes byte by byte.
  float* kept = samples_;
#pragma GCC unroll 4
  for (uint32_t i = 0; i < filled_; ++i) kept[i] = kept[i + hop];
}

void FrontEnd::end_window() {
  if (is_kaldi()) {
    scale_ = spec_.peak_power / (max_frame_power_ / static_cast<float>(spec_.mels) + kTiny);
    return;
  }
  mean_ = sum_ / static_cast<float>(spec_.window_samples);
  if (!spec_.mels) {
    float peak = 0;
    for (uint32_t i = 0; i < taken_; ++i) peak = greater(peak, fabsf(samples_[i] - mean_));
    scale_ = 1 / (peak + kTiny);
    return;
  }
  // Under a Hann taper, taking the mean away changes only the two lowest bins.
  const float offset = Spectrum::kGain * mean_ * static_cast<float>(spec_.fft_size) / 4;
  for (uint32_t mel = 0; mel < spec_.mels; ++mel) {
    const float* weights = bands_[mel].lowest;
    for (uint32_t frame = 0; frame < spec_.frames && weights[0] + weights[1] > 0; ++frame) {
      const float* bins = lowest_ + 3 * frame;
      const float zeroth = bins[0] - 2 * offset, real = bins[1] + offset;
      const float added =
          weights[0] * zeroth * zeroth + weights[1] * (real * real + bins[2] * bins[2]);
      uint16_t& power = power_[frame * spec_.mels + mel];
      power = packed(unpacked(power) + added);
      power_sum_ += added;
    }
  }
  scale_ = 1 / (power_sum_ / static_cast<float>(spec_.values()) + kTiny);
}

float FrontEnd::feature(size_t index) const {
  return get_unscaled_feature(index) * feature_gain_ + feature_offset_;
}

inline float FrontEnd::get_unscaled_feature(size_t index) const {
  if (!spec_.mels) return (samples_[index] - mean_) * scale_;
  return quick_log10(unpacked(power_[index]) * scale_ + floor_);
}

void FrontEnd::quantise(const Tensor& input) const {
  const float per_step = feature_gain_ / input.scale;
  const float zero = static_cast<float>(input.zero) + feature_offset_ / input.scale;
  const FrontEnd own = *this;  // a write of int8 may alias anything, so members would be reloaded
  int8_t* values = input.values;
  for (size_t i = 0, count = input.count; i < count; ++i) {
    values[i] = to_int8(own.get_unscaled_feature(i) * per_step + zero);
  }
}

}  // namespace escnas
