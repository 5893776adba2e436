#include "agent.h"

#include <math.h>
#include <string.h>

namespace escnas {
namespace {

constexpr uint32_t kReadingsPerMessage = 5;
constexpr uint32_t kIdleRate = 16000;  // with no model, so that a deaf sensor still shows

double seconds(uint64_t microseconds) { return static_cast<double>(microseconds) / kSecond; }

}  // namespace

Agent::Agent(Board& board, const Setup& setup)
    : board_(board),
      setup_(setup),
      store_(board, setup_),
      link_(board, setup_, store_),
      model_(board, setup_),
      listener_(board, model_),
      orders_(board, setup_, store_, link_, model_, listener_),
      queue_(setup.queue, setup.queue_bytes) {}

void Agent::start() {
  has_started_ = true;
  board_.random(reinterpret_cast<uint8_t*>(&boot_), sizeof boot_);
  boot_ >>= 17;  // 15 digits, which cJSON prints exactly
  Record& record = store_.record;
  if (setup_.crashed) {
    if (store_.note_crash()) board_.log("Abandoned a model after three crashes.");
  } else if (record.crashes || record.trying) {  // a power cut is not the model's fault
    record.trying = record.crashes = 0;
    store_.save();
  }
  orders_.resume();
  if (!model_.id()) board_.tune_microphone(kIdleRate);
  board_.log(model_.id() ? "Running its stored model." : "No model yet: awaiting a rollout.");
  progress_at_ = saved_at_ = retuned_at_ = board_.uptime_us();
}

bool Agent::step() {
  if (!has_started_) start();
  const uint64_t now = board_.uptime_us();
  listen(now);
  keep_house(now);
  if (!link_.is_open()) {
    orders_.forget();
    link_.tend();
    return false;
  }
  if (now - heartbeat_at_ >= kHeartbeatSeconds * kSecond) send_heartbeat();
  send_readings(now);
  if (Outcome outcome; orders_.step(&outcome)) send_report(outcome);
  return orders_.is_busy();
}

bool Agent::is_healthy() {
  return board_.uptime_us() - progress_at_ <
         (kStuckSeconds + 1) * kSecond +
             static_cast<uint64_t>(model_.id() ? 1000 * model_.window_ms() : 0);
}

void Agent::listen(uint64_t now) {
  Record& record = store_.record;
  uint32_t dropped_readings = 0;
  if (Reading reading; listener_.classify(&reading)) {
    dropped_readings = queue_.push(reading), progress_at_ = now;
    heard_windows_ = heard_model_ == model_.id() ? heard_windows_ + 1 : 1,
    heard_model_ = model_.id();
    if (heard_windows_ == kGoodWindows && !record.is_good) record.is_good = true, store_.save();
  }
  const uint32_t dropped_windows = listener_.take_dropped_windows();
  record.dropped_windows += dropped_windows, record.dropped_readings += dropped_readings;
  has_unsaved_losses_ |= dropped_windows || dropped_readings;
}

void Agent::keep_house(uint64_t now) {
  const bool is_deaf = strcmp(listener_.microphone(), "ok");
  if (is_deaf || !listener_.is_listening()) progress_at_ = now;  // a reset would mend nothing
  if (is_deaf && !orders_.is_busy() && now - retuned_at_ > kFlatSeconds * kSecond) {
    retuned_at_ = now;
    board_.tune_microphone(model_.id() ? model_.ear.front_end.spec().sample_rate : kIdleRate);
  }
  // Seldom, to spare the flash. Crashes that are this far apart do not add up.
  if (now - saved_at_ > kStableSeconds * kSecond) {
    saved_at_ = now;
    if (has_unsaved_losses_ || store_.record.crashes) store_.record.crashes = 0, store_.save();
    has_unsaved_losses_ = false;
  }
}

void Agent::opened() {
  orders_.forget();
  link_.opened();
  unacknowledged_ = 0;
  const uint64_t running = store_.record.models[store_.record.current];
  json::Object hello = link_.message("hello");
  hello.whole("protocol", kProtocol).text("agent", kAgentVersion).text("hardware", setup_.hardware);
  hello.add("model",
            running ? cJSON_CreateNumber(static_cast<double>(running)) : cJSON_CreateNull());
  hello.whole("boot", boot_)
      .whole("clock", boot_)
      .rounded("uptime", seconds(board_.uptime_us()), 1000);
  json::Object abilities = hello.object("abilities");
  cJSON* operators = abilities.whole("sample_rate", setup_.max_sample_rate).list("operators");
  for (const char* name : kOperators)
    cJSON_AddItemToArray(operators, cJSON_CreateStringReference(name));
  cJSON* front_ends = abilities.list("front_ends");
  for (const char* name : kFrontEnds)
    cJSON_AddItemToArray(front_ends, cJSON_CreateStringReference(name));
  abilities.object("microcontroller")
      .whole("workspace_bytes", setup_.workspace_bytes)
      .whole("slot_bytes", store_.slot_bytes())
      .whole("classes", kMaxClasses);
  link_.send(hello);
  send_heartbeat();
}

void Agent::received(const char* piece, size_t size, bool is_last) {
  const cJSON* message = link_.is_open() ? link_.assemble(piece, size, is_last) : nullptr;
  const char* type = json::text(message, "type");
  if (!strcmp(type, "ack")) {
    if (uint64_t id; !json::whole(message, "id", unacknowledged_, unacknowledged_, &id)) return;
    queue_.remove_before(unacknowledged_);
    unacknowledged_ = 0;
  } else if (!strcmp(type, "refusal")) {
    board_.log(json::text(message, "reason"));
  } else {
    orders_.take(type, message);
  }
}

void Agent::send_readings(uint64_t now) {
  if (unacknowledged_ && now - sent_at_ > kAckSeconds * kSecond) link_.closed(0, "");
  if (unacknowledged_ || !queue_.count()) return;
  const uint32_t count = lesser(queue_.count(), kReadingsPerMessage);
  unacknowledged_ = queue_.first() + count, sent_at_ = now;
  const double uptime = seconds(board_.uptime_us()), started = board_.unix_time() - uptime;
  json::Object message = link_.message("readings");
  cJSON* list =
      message.whole("id", unacknowledged_).rounded("uptime", uptime, 1000).list("readings");
  size_t offset = 0;
  for (uint32_t number = queue_.first(); number < unacknowledged_; ++number) {
    const Reading reading = queue_.at(offset);
    offset += reading.size();
    const double ended = seconds(uint64_t{reading.uptime_ms} * 1000);
    json::Object item;
    item.whole("boot", boot_)
        .whole("clock", boot_)
        .whole("seq", number)
        .whole("model", reading.model);
    item.rounded("time", fmax(0, started + ended), 1000).rounded("uptime", ended, 1000);
    item.rounded("level_db", kSilenceDb + reading.level / 10.0, 10)
        .rounded("max_db", kSilenceDb + reading.highest / 10.0, 10);
    cJSON_AddItemToArray(list,
                         item.add("scores", json::encoded(reading.scores, reading.classes)).item());
  }
  link_.send(message);
}

void Agent::send_heartbeat() {
  heartbeat_at_ = board_.uptime_us();
  const Vitals vitals = board_.vitals();
  json::Object message = link_.message("heartbeat");
  message.rounded("time", fmax(0, board_.unix_time()), 1000)
      .rounded("uptime", seconds(heartbeat_at_), 1000);
  json::Object health = message.object("health");
  health.text("microphone", listener_.microphone()).whole("waiting_readings", queue_.count());
  health.whole("dropped_windows", store_.record.dropped_windows)
      .whole("dropped_readings", store_.record.dropped_readings);
  health.whole("memory_bytes", sizeof(Agent) + setup_.queue_bytes + setup_.workspace_bytes);
  if (vitals.cpu_percent >= 0) health.rounded("cpu_percent", fmin(100, vitals.cpu_percent), 10);
  if (vitals.free_memory_bytes >= 0) health.number("free_memory_bytes", vitals.free_memory_bytes);
  if (!isnan(vitals.temperature_c)) health.rounded("temperature_c", vitals.temperature_c, 10);
  link_.send(message);
}

void Agent::send_report(const Outcome& outcome) {
  send_heartbeat();  // so that the last model's drops are not held against this one
  json::Object report = link_.message("report").whole("delivery", outcome.delivery);
  if (outcome.fault)
    report.text("state", "failed").text("reason", outcome.fault);
  else
    report.text("state", "done").rounded("latency_ms", model_.latency_ms(), 1000);
  link_.send(report);
}

}  // namespace escnas
