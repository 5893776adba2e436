// The whole sensor, but for its board. It allocates nothing.
//
// One task feeds `hear`, and may interrupt the other at any time. The other calls all the rest.
#pragma once

#include "orders.h"

namespace escnas {

class Agent {
 public:
  // The network may be down. It loads its model in the first `step`.
  Agent(Board& board, const Setup& setup);

  // Mono, from -1 to 1, at the rate of the last `Board::tune_microphone`.
  void hear(const float* samples, size_t count, bool follows_a_gap) {
    listener_.hear(samples, count, follows_a_gap);
  }

  // Call it at least every 50 ms, and again at once when it returns true.
  bool step();
  // Whether to feed the watchdog: windows are being classified, or none is due.
  bool is_healthy();

  void opened();
  // A text message, in any number of pieces.
  void received(const char* piece, size_t size, bool is_last);
  // `code` is the server's close code, or 0.
  void closed(int code, const char* reason) { link_.closed(code, reason); }

 private:
  void start();
  void listen(uint64_t now);
  void keep_house(uint64_t now);
  void send_readings(uint64_t now);
  void send_heartbeat();
  void send_report(const Outcome& outcome);

  Board& board_;
  const Setup setup_;
  Store store_;
  Link link_;
  Model model_;
  Listener listener_;
  Orders orders_;
  Queue queue_;
  uint64_t boot_ = 0;
  bool has_started_ = false, has_unsaved_losses_ = false;
  uint64_t heard_model_ = 0;
  uint32_t heard_windows_ = 0;   // with that model
  uint32_t unacknowledged_ = 0;  // the number after the last reading that was sent, or 0
  uint64_t sent_at_ = 0, heartbeat_at_ = 0, progress_at_ = 0, saved_at_ = 0, retuned_at_ = 0;
};

}  // namespace escnas
