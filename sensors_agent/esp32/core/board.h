// All that the core needs from the machine under it.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace escnas {

// Null for success, or else a sentence for the user that stays valid.
using Fault = const char*;

struct Tensor {
  int8_t* values;
  size_t count;
  float scale;
  int zero;
};

struct Network {
  Tensor input, output;
  size_t arena_used;
};

struct Vitals {
  // Negative, or NaN for the temperature, when the board cannot tell.
  float cpu_percent, temperature_c;
  int32_t free_memory_bytes;
};

// Everything here outlives the agent.
struct Setup {
  const char* enrolment_code;
  const char* hardware;  // only a real one may begin with "ESP32-S3"
  uint32_t max_sample_rate;
  bool crashed;  // the last run ended in a panic or a watchdog reset, and not in a power cut
  const uint8_t* flash;  // the models' partition, mapped into memory
  size_t flash_bytes;
  uint8_t* workspace;  // for the front end and the arena, 16-byte aligned
  size_t workspace_bytes;
  uint8_t* queue;
  size_t queue_bytes;
};

// Only `uptime_us`, `lock` and `unlock` are also called from the audio task.
class Board {
 public:
  virtual uint64_t uptime_us() = 0;
  virtual double unix_time() = 0;  // whatever the clock says: the server corrects it
  virtual void random(uint8_t* bytes, size_t size) = 0;  // good enough for a credential
  virtual void log(const char* line) = 0;
  virtual Vitals vitals() = 0;

  // One mutex, between `Agent::hear` and the rest.
  virtual void lock() = 0;
  virtual void unlock() = 0;
  // (Re)starts the microphone at this rate, or else at a higher one. Returns the rate.
  virtual uint32_t tune_microphone(uint32_t wanted) = 0;

  // NOR flash, at offsets within `Setup::flash`, which shows the change at once.
  virtual bool erase_sector(size_t offset) = 0;
  virtual bool write(size_t offset, const uint8_t* bytes, size_t size) = 0;

  // Posts JSON, and waits. Returns the HTTP status, or 0. The answer is cut to fit, with a NUL.
  virtual int post(const char* path, const char* body, char* answer, size_t capacity) = 0;
  // Begins one attempt, which leads to `Agent::opened` or `Agent::closed`.
  virtual void connect(const char* path, const char* authorization) = 0;
  virtual bool send(const char* text, size_t size) = 0;
  // Nothing of this connection reaches the agent afterwards. It is safe when there is none.
  virtual void disconnect() = 0;
  // The server has said no to this sensor. The agent asks again after some minutes.
  virtual void refused(const char* reason) = 0;

  // The file has one int8 input and one int8 output, or this fails.
  virtual Fault load_network(const uint8_t* tflite, size_t size, uint8_t* arena, size_t arena_bytes,
                             Network* network) = 0;
  virtual bool invoke() = 0;
  // Before the arena or the file is overwritten. It is safe when there is none.
  virtual void unload_network() = 0;

 protected:
  ~Board() = default;
};

class Locked {
 public:
  explicit Locked(Board& board) : board_(board) { board_.lock(); }
  ~Locked() { board_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  Board& board_;
};

}  // namespace escnas
