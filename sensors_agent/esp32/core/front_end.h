// frontend.py, a few samples at a time. No window of audio is kept for a mel front end.
#pragma once

#include "board.h"
#include "spectrum.h"

namespace escnas {

enum class FrontEndType { kWaveform, kLogMel, kKaldiMel };

struct FrontEndSpec {
  FrontEndType type;
  uint32_t sample_rate, window_samples;
  uint32_t frame_samples;                // the whole window for a waveform
  uint32_t fft_size, hop, mels, frames;  // all 0 for a waveform
  float low_hz, high_hz;                 // the range of the mel filters
  float floor_db;                        // only for kLogMel
  float preemphasis, peak_power;         // only for kKaldiMel

  size_t values() const { return mels ? size_t{frames} * mels : window_samples; }
};

class FrontEnd {
 public:
  bool set_up(const FrontEndSpec& spec, Region& memory);
  const FrontEndSpec& spec() const { return spec_; }
  void begin_window();
  // Takes no more than the window lacks, and returns how many that was.
  size_t take(const float* samples, size_t count);
  // From then until `begin_window`, its features can be read.
  bool is_full() const { return taken_ == spec_.window_samples; }
  float feature(size_t index) const;
  void quantise(const Tensor& input) const;

 private:
  struct Band {
    uint16_t first, count;
    float lowest[2];  // kLogMel's weights for bins 0 and 1, which depend on the window's mean
  };

  bool is_kaldi() const { return spec_.type == FrontEndType::kKaldiMel; }
  bool set_up_taper(Region& memory);
  bool set_up_bands(Region& memory);
  void append_samples(const float* samples, uint32_t count);
  float compute_tapered_mean() const;
  void analyse_frame();
  void end_window();
  // A feature is this times `feature_gain_`, plus `feature_offset_`.
  float get_unscaled_feature(size_t index) const;

  FrontEndSpec spec_;
  uint32_t taken_, frame_, filled_, skipped_;
  float* samples_;  // a frame, or a waveform's window
  float sum_, mean_, power_sum_, scale_, floor_, feature_gain_, feature_offset_;
  float previous_sample_, max_frame_power_, taper_sum_;
  float* taper_;  // only for kKaldiMel
  Spectrum spectrum_;
  Band* bands_;
  float *weights_, *lowest_;
  uint16_t* power_;  // for each frame and band
};

}  // namespace escnas
