#include "link.h"

#include <stdio.h>
#include <string.h>

#include "crypto.h"

namespace escnas {
namespace {

constexpr uint64_t kConnectSeconds = 30;

}  // namespace

Link::Link(Board& board, const Setup& setup, Store& store)
    : board_(board), setup_(setup), store_(store), pool_(memory_, sizeof memory_) {
  Record& record = store.record;
  uint8_t digest[kDigestBytes] = {};
  sha256(setup.enrolment_code, strlen(setup.enrolment_code), digest);
  if (!memcmp(digest, record.code_digest, sizeof record.code_digest)) return;
  // A new code makes this a new sensor, perhaps of another server.
  Record fresh{};
  fresh.format = record.format, fresh.sequence = record.sequence, fresh.fallback = 1;
  memcpy(fresh.code_digest, digest, sizeof fresh.code_digest);
  record = fresh;
}

void Link::tend() {
  if (is_open() || board_.uptime_us() < due_at_) return;
  if (state_ == State::kConnecting) return closed(0, "");
  if (!store_.record.public_key[0]) return enrol();
  char authorization[80];
  snprintf(authorization, sizeof authorization, "%s %.48s", kAuthScheme, store_.record.token);
  state_ = State::kConnecting, due_at_ = board_.uptime_us() + kConnectSeconds * kSecond;
  board_.connect(kSocketPath, authorization);
}

void Link::enrol() {
  Record& record = store_.record;
  if (!record.token[0]) {
    uint8_t drawn[sizeof record.token - 1];
    board_.random(drawn, sizeof drawn);
    for (size_t i = 0; i < sizeof drawn; ++i) record.token[i] = "0123456789abcdef"[drawn[i] % 16];
    // It is saved before it is sent, so an answer that is lost does not waste the code.
    if (!store_.save()) {
      record.token[0] = 0;
      board_.log("Cannot write to flash.");
      return rest(false);
    }
  }
  use_pool(memory_, sizeof memory_);
  json::Object request;
  request.text("code", setup_.enrolment_code).text("token", record.token);
  char body[256];
  if (!cJSON_PrintPreallocated(request.item(), body, sizeof body, false)) return rest(true);
  incoming_[0] = 0;
  const int status = board_.post(kEnrolPath, body, incoming_, sizeof incoming_);
  const cJSON* answer = json::parse(incoming_, strlen(incoming_));
  char* key = json::text(answer, "public_key");
  if (status == 200 && json::decode(key) == kPublicKeyBytes) {
    memcpy(record.public_key, key, kPublicKeyBytes);
    store_.save();
    return board_.log("Enrolled.");
  }
  if (status == 400)
    board_.refused(json::text(answer, "detail"));
  else
    board_.log("Cannot enrol: the server did not answer.");
  rest(status == 400);
}

void Link::opened() {
  state_ = State::kOpen, opened_at_ = board_.uptime_us(), received_ = 0;
  board_.log("Connected.");
}

void Link::closed(int code, const char* reason) {
  if (state_ == State::kResting) return;
  if (is_open() && board_.uptime_us() - opened_at_ > kHeartbeatSeconds * kSecond)
    backoff_ = kSecond;
  bool is_final = false;
  for (int final_code : kFinalCloses) is_final |= code == final_code;
  if (is_final) board_.refused(reason);
  board_.disconnect();
  rest(is_final);
}

void Link::rest(bool was_refused) {
  const uint64_t longest = was_refused ? kRefusedBackoffSeconds * kSecond : backoff_;
  uint8_t jitter;  // so that a fleet does not return in one burst
  board_.random(&jitter, 1);
  state_ = State::kResting, due_at_ = board_.uptime_us() + longest * (256 + jitter) / 512;
  backoff_ = lesser(2 * backoff_, kMaxBackoffSeconds * kSecond);
}

const cJSON* Link::assemble(const char* piece, size_t size, bool is_last) {
  const bool fits = received_ <= sizeof incoming_ && size <= sizeof incoming_ - received_;
  if (fits) memcpy(incoming_ + received_, piece, size);
  const size_t total = fits ? received_ + size : SIZE_MAX;
  received_ = is_last ? 0 : total;
  if (!is_last || !fits) return nullptr;
  use_pool(memory_, sizeof memory_);
  return json::parse(incoming_, total);
}

json::Object Link::message(const char* type) { return message(type, memory_, sizeof memory_); }

json::Object Link::message(const char* type, uint8_t* memory, size_t size) {
  use_pool(memory, size);
  return json::Object().text("type", type);
}

void Link::send(json::Object message) {
  if (!is_open()) return;
  size_t capacity;
  auto* text = reinterpret_cast<char*>(pool_.rest(&capacity));
  const auto length = static_cast<int>(lesser<size_t>(capacity, 1 << 16));
  const bool is_whole =
      !json::is_exhausted() && cJSON_PrintPreallocated(message.item(), text, length, false);
  if (!is_whole) board_.log("A message did not fit in memory.");
  if (!is_whole || !board_.send(text, strlen(text))) closed(0, "");
}

void Link::use_pool(uint8_t* memory, size_t size) {
  pool_ = Region(memory, size);
  json::use(&pool_);
}

}  // namespace escnas
