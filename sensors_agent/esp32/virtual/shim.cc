// The core as a shared library, with a board whose parts are callbacks. board.py mirrors `Host`.
#include <stdlib.h>

#include <mutex>

#include "agent.h"

using escnas::Fault;

struct Host {
  uint64_t (*uptime_us)();
  double (*unix_time)();
  void (*random)(uint8_t*, size_t);
  void (*log)(const char*);
  uint32_t (*tune_microphone)(uint32_t);
  bool (*erase_sector)(size_t);
  bool (*write)(size_t, const uint8_t*, size_t);
  int (*post)(const char*, const char*, char*, size_t);
  void (*connect)(const char*, const char*);
  bool (*send)(const char*, size_t);
  void (*disconnect)();
  void (*refused)(const char*);
  bool (*load_network)(const uint8_t*, size_t, uint8_t*, size_t, escnas::Network*);
  bool (*invoke)();
};

class VirtualBoard final : public escnas::Board {
 public:
  VirtualBoard(const Host& host, const escnas::Setup& setup)
      : host_(host), setup_(setup), agent(*this, with_memory()) {}
  ~VirtualBoard() { free(setup_.workspace), free(setup_.queue); }

  uint64_t uptime_us() override { return host_.uptime_us(); }
  double unix_time() override { return host_.unix_time(); }
  void random(uint8_t* bytes, size_t size) override { host_.random(bytes, size); }
  void log(const char* line) override { host_.log(line); }
  escnas::Vitals vitals() override { return {-1, __builtin_nanf(""), -1}; }
  void lock() override { mutex_.lock(); }
  void unlock() override { mutex_.unlock(); }
  uint32_t tune_microphone(uint32_t wanted) override { return host_.tune_microphone(wanted); }
  bool erase_sector(size_t offset) override { return host_.erase_sector(offset); }
  bool write(size_t offset, const uint8_t* bytes, size_t size) override {
    return host_.write(offset, bytes, size);
  }
  int post(const char* path, const char* body, char* answer, size_t capacity) override {
    return host_.post(path, body, answer, capacity);
  }
  void connect(const char* path, const char* authorization) override {
    host_.connect(path, authorization);
  }
  bool send(const char* text, size_t size) override { return host_.send(text, size); }
  void disconnect() override { host_.disconnect(); }
  void refused(const char* reason) override { host_.refused(reason); }
  Fault load_network(const uint8_t* tflite, size_t size, uint8_t* arena, size_t arena_bytes,
                     escnas::Network* network) override {
    if (host_.load_network(tflite, size, arena, arena_bytes, network)) return nullptr;
    return "TFLite Micro cannot load the model in this board's arena.";
  }
  bool invoke() override { return host_.invoke(); }
  void unload_network() override {}

 private:
  const escnas::Setup& with_memory() {
    setup_.workspace = static_cast<uint8_t*>(aligned_alloc(16, setup_.workspace_bytes));
    setup_.queue = static_cast<uint8_t*>(malloc(setup_.queue_bytes));
    return setup_;
  }

  Host host_;
  escnas::Setup setup_;
  std::mutex mutex_;

 public:
  escnas::Agent agent;
};

extern "C" {
VirtualBoard* power_on(const Host* host, const escnas::Setup* setup) {
  return new VirtualBoard(*host, *setup);
}
void power_off(VirtualBoard* board) { delete board; }
void hear(VirtualBoard* board, const float* samples, size_t count, bool follows_a_gap) {
  board->agent.hear(samples, count, follows_a_gap);
}
bool step(VirtualBoard* board) { return board->agent.step(); }
bool is_healthy(VirtualBoard* board) { return board->agent.is_healthy(); }
void opened(VirtualBoard* board) { board->agent.opened(); }
void received(VirtualBoard* board, const char* piece, size_t size, bool is_last) {
  board->agent.received(piece, size, is_last);
}
void closed(VirtualBoard* board, int code, const char* reason) {
  board->agent.closed(code, reason);
}
}
