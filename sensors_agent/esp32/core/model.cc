#include "model.h"

#include <math.h>

namespace escnas {

Fault Model::load(const uint8_t* slot, size_t slot_bytes, const uint8_t* public_key) {
  id_ = 0;
  board_.unload_network();
  Region memory(setup_.workspace, setup_.workspace_bytes);
  Bundle bundle;
  if (Fault fault = open_bundle(slot, slot_bytes, public_key, memory, &bundle)) return fault;
  const uint32_t rate = board_.tune_microphone(bundle.front_end.sample_rate);
  if (!ear.set_up(bundle.front_end, rate, memory))
    return "The model's front end does not fit this board's memory.";

  // The manifest lies where the arena will be, so the features come first.
  uint64_t started = board_.uptime_us();
  if (Fault fault = test_features(bundle)) return fault;
  const uint64_t front_end_us = board_.uptime_us() - started;
  if (Fault fault = load_network(bundle, memory)) return fault;
  started = board_.uptime_us();
  ear.front_end.quantise(network_.input);
  if (!board_.invoke()) return "TFLite Micro cannot run the model.";
  latency_ms_ = static_cast<double>(front_end_us + board_.uptime_us() - started) / 1000;
  for (uint32_t i = 0; i < bundle.classes; ++i) {
    if (!(fabsf(output(i) - bundle.scores[i]) <= kScoreTolerance))
      return "Self-test failed: scores differ from the server's.";
  }
  ear.restart();
  id_ = bundle.model;
  return nullptr;
}

Fault Model::test_features(const Bundle& bundle) {
  FrontEnd& front_end = ear.front_end;
  for (size_t at = 0; !front_end.is_full();) {
    float block[64];
    for (float& sample : block) {
      sample =
          static_cast<int16_t>(bundle.audio[2 * at] | bundle.audio[2 * at + 1] << 8) / 32768.0f;
      if (++at == bundle.audio_samples) at = 0;
    }
    front_end.take(block, 64);
  }
  for (size_t point = 0; point < kProfilePoints; ++point) {
    const size_t index = point * (front_end.spec().values() - 1) / (kProfilePoints - 1);
    if (!(fabsf(front_end.feature(index) - bundle.profile[point]) <= kFeatureTolerance)) {
      return "Self-test failed: features differ from the server's.";
    }
  }
  return nullptr;
}

Fault Model::load_network(const Bundle& bundle, Region& memory) {
  size_t arena_bytes;
  memory.end_borrowing();
  uint8_t* arena = memory.rest(&arena_bytes);
  if (Fault fault =
          board_.load_network(bundle.tflite, bundle.tflite_bytes, arena, arena_bytes, &network_))
    return fault;
  workspace_used_ = static_cast<size_t>(arena - setup_.workspace) + network_.arena_used;
  const bool fits = network_.input.count == bundle.front_end.values() &&
                    network_.input.scale > 1e-6f && network_.output.count == bundle.classes;
  return fits ? nullptr : "The model's input or output is not what its manifest says.";
}

bool Model::score(uint8_t* scores) {
  if (!board_.invoke()) return false;
  for (uint32_t i = 0; i < classes(); ++i) {
    scores[i] = static_cast<uint8_t>(within(rintf(output(i) * kScoreSteps), 0.0f, 255.0f));
  }
  return true;
}

float Model::output(uint32_t index) const {
  return static_cast<float>(network_.output.values[index] - network_.output.zero) *
         network_.output.scale;
}

}  // namespace escnas
