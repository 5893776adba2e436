// Carries out what the server asks: switch models, or measure one.
//
// The current model goes on listening during a download. It stops while another is tested, because
// there is one arena. If the link drops, all is forgotten, and the server asks again.
#pragma once

#include "benchmark.h"
#include "link.h"
#include "listener.h"

namespace escnas {

struct Order {
  uint64_t id;     // of the delivery or the benchmark
  uint64_t model;  // 0 for a benchmark
  bool is_given;
};

struct Outcome {
  uint64_t delivery;
  Fault fault;
};

class Orders {
 public:
  Orders(Board& board, const Setup& setup, Store& store, Link& link, Model& model,
         Listener& listener)
      : board_(board),
        setup_(setup),
        store_(store),
        link_(link),
        model_(model),
        listener_(listener),
        benchmark_(board, model) {}

  // Runs the current model, or else the one to fall back on.
  void resume();
  void take(const char* type, const cJSON* message);
  // Returns true when a delivery has ended, for the caller to report.
  bool step(Outcome* outcome);
  bool is_busy() const { return stage_ != Stage::kIdle && stage_ != Stage::kFetching; }
  void forget();

 private:
  enum class Stage { kIdle, kFetching, kTesting, kMeasuring, kEnded };

  // For the record of crashes. No model has a benchmark's number.
  uint64_t suspect() const { return order_.model ? order_.model : kMaxId + 1 + order_.id; }
  void begin(Order& order);
  void fetch();
  void take_piece(const cJSON* piece);
  void test();
  void end(Fault fault);
  void break_off();
  void send_figures();

  Board& board_;
  const Setup& setup_;
  Store& store_;
  Link& link_;
  Model& model_;
  Listener& listener_;
  Benchmark benchmark_;
  Stage stage_ = Stage::kIdle;
  Order next_switch_{}, next_benchmark_{}, order_{};
  uint8_t slot_ = 0;
  size_t fetched_ = 0;
  uint64_t asked_at_ = 0;
  Fault fault_ = nullptr;
};

}  // namespace escnas
