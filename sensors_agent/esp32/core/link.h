// The way to the server: enrolling, connecting with back-off, and whole messages in and out.
#pragma once

#include "json.h"
#include "store.h"

namespace escnas {

class Link {
 public:
  Link(Board& board, const Setup& setup, Store& store);

  // Enrols or connects, if that is due.
  void tend();
  bool is_open() const { return state_ == State::kOpen; }
  void opened();
  void closed(int code, const char* reason);
  // Null until a message is whole. It lasts until the next `message` or `assemble`.
  const cJSON* assemble(const char* piece, size_t size, bool is_last);

  json::Object message(const char* type);
  // For one that is too large for the link's own memory.
  json::Object message(const char* type, uint8_t* memory, size_t size);
  // If it cannot be sent, the link is closed.
  void send(json::Object message);

 private:
  enum class State { kResting, kConnecting, kOpen };

  void enrol();
  void rest(bool was_refused);
  void use_pool(uint8_t* memory, size_t size);

  Board& board_;
  const Setup& setup_;
  Store& store_;
  State state_ = State::kResting;
  uint64_t due_at_ = 0, opened_at_ = 0, backoff_ = kSecond;
  size_t received_ = 0;
  char incoming_[kPieceBytes * 4 / 3 + 256];
  alignas(16) uint8_t memory_[7168];
  Region pool_;
};

}  // namespace escnas
