// Hands windows from the audio task to the main one, and watches the microphone.
#pragma once

#include "model.h"
#include "queue.h"

namespace escnas {

class Listener {
 public:
  Listener(Board& board, Model& model)
      : board_(board), model_(model), heard_at_(board.uptime_us()) {}

  // From the audio task.
  void hear(const float* samples, size_t count, bool follows_a_gap);

  // While it is paused, the model is the main task's alone.
  void pause();
  void resume();
  bool is_listening() const { return is_listening_; }
  // Runs the network, if a window is waiting for it.
  bool classify(Reading* reading);
  uint32_t take_dropped_windows();
  // "ok", "silent" or "missing".
  const char* microphone();

 private:
  Board& board_;
  Model& model_;
  bool is_listening_ = false, is_waiting_ = false;
  Levels levels_{};
  uint32_t dropped_ = 0;
  float last_sample_ = 0;
  uint64_t ended_at_ = 0, heard_at_, varied_at_ = heard_at_;
};

}  // namespace escnas
