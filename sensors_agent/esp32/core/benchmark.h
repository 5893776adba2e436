// benchmark.py, a window at a time, so that the link stays served.
#pragma once

#include "json.h"
#include "model.h"

namespace escnas {

class Benchmark {
 public:
  Benchmark(Board& board, Model& model) : board_(board), model_(model) {}

  void begin() { done_ = 0; }
  bool is_finished() const { return done_ == kProbeWindows; }
  bool step();
  void describe(json::Object figures, size_t core_bytes);

 private:
  Board& board_;
  Model& model_;
  uint32_t done_ = 0;
  uint32_t front_end_us_[kProbeWindows], network_us_[kProbeWindows];
  uint8_t scores_[kProbeWindows][kMaxClasses];
};

}  // namespace escnas
