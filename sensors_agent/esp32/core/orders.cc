#include "orders.h"

#include <string.h>

#include "agent.h"

namespace escnas {

void Orders::resume() {
  const Record& record = store_.record;
  if (listener_.is_listening()) return;
  model_.forget();
  while (record.models[record.current] || record.models[record.fallback]) {
    if (record.models[record.current]) {
      Fault fault =
          model_.load(store_.slot(record.current), store_.slot_bytes(), record.public_key);
      if (!fault) break;
      board_.log(fault);
    }
    store_.drop_current();
  }
  listener_.resume();
}

void Orders::take(const char* type, const cJSON* message) {
  Order order{0, 0, true};
  if (!strcmp(type, "piece")) {
    if (stage_ == Stage::kFetching) take_piece(message);
  } else if (!strcmp(type, "measure")) {
    if (json::whole(message, "benchmark", 0, kMaxId, &order.id)) next_benchmark_ = order;
  } else if (!strcmp(type, "assign") && json::whole(message, "delivery", 0, kMaxId, &order.id) &&
             json::whole(message, "model", 1, kMaxId, &order.model)) {
    if (!cJSON_IsTrue(json::field(message, "shadow"))) {
      next_switch_ = order;
      return;
    }
    link_.send(link_.message("report")
                   .whole("delivery", order.id)
                   .text("state", "failed")
                   .text("reason", "It has room for only one model at a time."));
  }
}

bool Orders::step(Outcome* outcome) {
  switch (stage_) {
    case Stage::kIdle:
      if (next_switch_.is_given)
        begin(next_switch_);
      else if (next_benchmark_.is_given)
        begin(next_benchmark_);
      break;
    case Stage::kFetching:
      if (board_.uptime_us() - asked_at_ > kAckSeconds * kSecond) link_.closed(0, "");
      break;
    case Stage::kTesting:
      test();
      break;
    case Stage::kMeasuring:
      if (!benchmark_.step())
        end("TFLite Micro cannot run the model.");
      else if (benchmark_.is_finished())
        end(nullptr);
      break;
    case Stage::kEnded:
      if (!order_.model) send_figures();
      stage_ = Stage::kIdle;
      resume();
      *outcome = {order_.id, fault_};
      return order_.model;
  }
  return false;
}

void Orders::forget() {
  next_switch_ = next_benchmark_ = {};
  if (stage_ != Stage::kIdle) break_off();
}

// With no report.
void Orders::break_off() {
  end(nullptr);
  stage_ = Stage::kIdle;
  resume();
}

void Orders::begin(Order& order) {
  Record& record = store_.record;
  order_ = order, order.is_given = false;
  if (order_.model)
    link_.send(link_.message("report").whole("delivery", order_.id).text("state", "started"));
  // Only once: a server that asks again has been told to retry.
  if (record.abandoned == suspect()) {
    record.abandoned = 0;
    store_.save();
    return end("The agent crashed 3 times with it, and abandoned it.");
  }
  const uint8_t held[] = {record.current, record.fallback};
  for (uint8_t slot : held) {
    if (order_.model && record.models[slot] == order_.model) {
      slot_ = slot, stage_ = Stage::kTesting;
      return;
    }
  }
  slot_ = store_.spare(), fetched_ = 0, stage_ = Stage::kFetching;
  fetch();
}

void Orders::fetch() {
  asked_at_ = board_.uptime_us();
  link_.send(link_.message("fetch")
                 .text("of", order_.model ? "delivery" : "benchmark")
                 .whole("id", order_.id)
                 .whole("offset", fetched_)
                 .whole("size", kPieceBytes));
}

void Orders::take_piece(const cJSON* piece) {
  uint64_t offset, total;
  if (!json::whole(piece, "offset", fetched_, fetched_, &offset) ||
      !json::whole(piece, "total", 0, kMaxId, &total))
    return;
  if (total <= fetched_) return end("The server has no bundle to give for it.");
  if (total > store_.slot_bytes())
    return end("The bundle is larger than this board's flash has room for.");
  char* data = json::text(piece, "data");
  const size_t size = json::decode(data);
  if (size != lesser<uint64_t>(kPieceBytes, total - fetched_)) return;
  if (!store_.write_spare(fetched_, reinterpret_cast<const uint8_t*>(data), size))
    return end("Cannot write the bundle to flash.");
  fetched_ += size;
  if (fetched_ == total)
    stage_ = Stage::kTesting;
  else
    fetch();
}

void Orders::test() {
  listener_.pause();
  store_.record.trying = suspect();
  store_.save();
  Fault fault = model_.load(store_.slot(slot_), store_.slot_bytes(), store_.record.public_key);
  if (fault && slot_ == store_.record.fallback) {  // it has decayed in flash, so fetch it again
    store_.record.models[slot_] = 0;
    next_switch_ = next_switch_.is_given ? next_switch_ : order_;
    return break_off();
  }
  if (fault) return end(fault);
  if (!order_.model) {
    stage_ = Stage::kMeasuring;
    return benchmark_.begin();
  }
  if (model_.id() != order_.model)
    return end("The bundle holds another model than the assigned one.");
  if (model_.latency_ms() > model_.window_ms())
    return end("It is slower than real time on this board.");
  if (!store_.make_current(slot_, order_.model)) return end("Cannot record the switch in flash.");
  listener_.resume();
  end(nullptr);
}

void Orders::end(Fault fault) {
  fault_ = fault, stage_ = Stage::kEnded;
  if (fault) board_.log(fault);
  if (!store_.record.trying) return;
  store_.record.trying = 0;
  store_.save();
}

void Orders::send_figures() {
  if (fault_)
    return link_.send(
        link_.message("measured").whole("benchmark", order_.id).text("reason", fault_));
  board_.unload_network();
  json::Object message = link_.message("measured", setup_.workspace, setup_.workspace_bytes);
  benchmark_.describe(message.whole("benchmark", order_.id).object("figures"),
                      sizeof(Agent) + setup_.queue_bytes);
  link_.send(message);
}

}  // namespace escnas
