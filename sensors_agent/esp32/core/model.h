// The one model that is in memory. Loading another takes its place.
#pragma once

#include "bundle.h"
#include "ear.h"

namespace escnas {

class Model {
 public:
  Model(Board& board, const Setup& setup) : board_(board), setup_(setup) {}

  // Verifies it, lays it out for the microphone, and runs its self-test.
  Fault load(const uint8_t* slot, size_t slot_bytes, const uint8_t* public_key);
  // On what `ear.front_end` has quantised into `input()`. A byte for each class.
  bool score(uint8_t* scores);

  void forget() { id_ = 0; }
  uint64_t id() const { return id_; }  // 0 unless the last load succeeded
  uint32_t classes() const { return static_cast<uint32_t>(network_.output.count); }
  const Tensor& input() const { return network_.input; }
  double latency_ms() const { return latency_ms_; }
  double window_ms() const {
    return 1000.0 * ear.front_end.spec().window_samples / ear.front_end.spec().sample_rate;
  }
  size_t workspace_used() const { return workspace_used_; }

  Ear ear{};

 private:
  Fault test_features(const Bundle& bundle);
  Fault load_network(const Bundle& bundle, Region& memory);
  float output(uint32_t index) const;

  Board& board_;
  const Setup& setup_;
  Network network_{};
  uint64_t id_ = 0;
  double latency_ms_ = 0;
  size_t workspace_used_ = 0;
};

}  // namespace escnas
