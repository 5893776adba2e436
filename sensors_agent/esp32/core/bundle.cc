#include "bundle.h"

#include <string.h>

#include "crypto.h"
#include "json.h"

namespace escnas {
namespace {

constexpr Fault kUnreadable = "This agent cannot read the bundle's manifest.";
constexpr uint32_t kMaxSamples = 1 << 22, kMaxFrames = 8192;

uint32_t little_endian(const uint8_t* bytes) {
  return bytes[0] | bytes[1] << 8 | bytes[2] << 16 | uint32_t{bytes[3]} << 24;
}

bool read_count(const cJSON* object, const char* name, uint32_t low, uint32_t high,
                uint32_t* count) {
  uint64_t found;
  if (!json::whole(object, name, low, high, &found)) return false;
  *count = static_cast<uint32_t>(found);
  return true;
}

bool read_float(const cJSON* value, double low, double high, float* number) {
  double found;
  if (!json::number(value, low, high, &found)) return false;
  *number = static_cast<float>(found);
  return true;
}

// Returns how many there are, or 0 if they do not fit.
uint32_t read_floats(const cJSON* list, float* numbers, uint32_t capacity) {
  uint32_t count = 0;
  for (const cJSON* item = cJSON_IsArray(list) ? list->child : nullptr; item; item = item->next) {
    if (count == capacity || !read_float(item, -1e6, 1e6, numbers + count++)) return 0;
  }
  return count;
}

bool read_waveform(const cJSON* stated, FrontEndSpec* spec) {
  spec->type = FrontEndType::kWaveform;
  if (!read_count(stated, "window_samples", 1, kMaxSamples, &spec->window_samples)) return false;
  spec->frame_samples = spec->window_samples;
  return true;
}

bool read_mel_sizes(const cJSON* stated, FrontEndSpec* spec) {
  return read_count(stated, "fft_size", 16, 16384, &spec->fft_size) &&
         read_count(stated, "hop", 1, 16384, &spec->hop) &&
         read_count(stated, "mels", 1, 1024, &spec->mels);
}

bool read_log_mel(const cJSON* stated, FrontEndSpec* spec) {
  spec->type = FrontEndType::kLogMel;
  const bool is_valid =
      read_mel_sizes(stated, spec) && read_count(stated, "frames", 1, kMaxFrames, &spec->frames) &&
      read_float(json::field(stated, "low_hz"), 0, spec->sample_rate / 4.0, &spec->low_hz) &&
      read_float(json::field(stated, "floor_db"), -200, 0, &spec->floor_db);
  if (!is_valid) return false;
  spec->high_hz = static_cast<float>(spec->sample_rate) / 2;
  spec->frame_samples = spec->fft_size;
  spec->window_samples = (spec->frames - 1) * spec->hop + spec->fft_size;
  return true;
}

bool read_kaldi_mel(const cJSON* stated, FrontEndSpec* spec) {
  spec->type = FrontEndType::kKaldiMel;
  const bool is_valid =
      read_mel_sizes(stated, spec) &&
      read_count(stated, "frame_samples", 16, spec->fft_size, &spec->frame_samples) &&
      read_count(stated, "window_samples", spec->frame_samples + 1, kMaxSamples,
                 &spec->window_samples) &&
      read_float(json::field(stated, "high_hz"), 1, spec->sample_rate / 2.0, &spec->high_hz) &&
      read_float(json::field(stated, "preemphasis"), 0, 1, &spec->preemphasis) &&
      read_float(json::field(stated, "peak_power"), 1e-6, 1e6, &spec->peak_power);
  if (!is_valid) return false;
  spec->frames = (spec->window_samples - 1 - spec->frame_samples) / spec->hop + 1;
  return spec->frames <= kMaxFrames;
}

Fault read_front_end(const cJSON* stated, FrontEndSpec* spec) {
  *spec = {};
  if (!read_count(stated, "sample_rate", 1000, 192000, &spec->sample_rate)) return kUnreadable;
  const char* type = json::text(stated, "type");
  const auto read_fields = !strcmp(type, "waveform")    ? read_waveform
                           : !strcmp(type, "log_mel")   ? read_log_mel
                           : !strcmp(type, "kaldi_mel") ? read_kaldi_mel
                                                        : nullptr;
  if (!read_fields) return "This agent lacks the model's front end.";
  if (!read_fields(stated, spec)) return kUnreadable;
  if (spec->fft_size & (spec->fft_size - 1))
    return "This agent needs an FFT size that is a power of two.";
  const bool is_usual = spec->window_samples >= spec->sample_rate / 20 &&
                        spec->window_samples <= 30 * spec->sample_rate;
  return is_usual ? nullptr : "This agent needs a window of 50 ms to 30 s.";
}

Fault read_manifest(const cJSON* manifest, Bundle* bundle) {
  if (json::is_exhausted()) return "The bundle's manifest does not fit this board's memory.";
  if (!json::whole(manifest, "model", 1, kMaxId, &bundle->model)) return kUnreadable;
  if (*json::text(manifest, "activation"))
    return "This agent needs a model that gives scores, not logits.";
  if (Fault fault = read_front_end(json::field(manifest, "front_end"), &bundle->front_end))
    return fault;
  const cJSON* test = json::field(manifest, "self_test");
  bundle->classes = read_floats(json::field(test, "scores"), bundle->scores, kMaxClasses);
  if (!bundle->classes) return "The model has more classes than this agent can hold, or none.";
  char* audio = json::text(test, "audio");
  bundle->audio = reinterpret_cast<const uint8_t*>(audio);
  bundle->audio_samples = json::decode(audio) / 2;
  const uint32_t points =
      read_floats(json::field(test, "feature_profile"), bundle->profile, kProfilePoints);
  return bundle->audio_samples && points == kProfilePoints ? nullptr : kUnreadable;
}

}  // namespace

Fault open_bundle(const uint8_t* slot, size_t slot_bytes, const uint8_t* public_key, Region& memory,
                  Bundle* bundle) {
  if (memcmp(slot, kBundleMagic, 4)) return "This is not a model bundle.";
  if (little_endian(slot + 4) != kBundleFormat)
    return "The bundle has a format that this agent cannot read.";
  const uint64_t tflite_bytes = little_endian(slot + 8), manifest_bytes = little_endian(slot + 12);
  if (kHeaderBytes + tflite_bytes + manifest_bytes + kSignatureBytes > slot_bytes)
    return "The bundle is cut short.";
  const auto body = static_cast<size_t>(kHeaderBytes + tflite_bytes + manifest_bytes);
  if (!is_signed_by(public_key, slot, body, slot + body)) {
    return "The bundle's signature is wrong: it was altered, or signed by another server.";
  }
  bundle->tflite = slot + kHeaderBytes;
  bundle->tflite_bytes = static_cast<size_t>(tflite_bytes);
  json::use(&memory);
  const auto* manifest = reinterpret_cast<const char*>(bundle->tflite + bundle->tflite_bytes);
  return read_manifest(json::parse(manifest, static_cast<size_t>(manifest_bytes)), bundle);
}

}  // namespace escnas
