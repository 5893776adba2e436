#include "listener.h"

#include <math.h>

namespace escnas {

void Listener::hear(const float* samples, size_t count, bool follows_a_gap) {
  Locked locked(board_);
  heard_at_ = board_.uptime_us();
  for (size_t i = 0; i < count && varied_at_ != heard_at_; ++i) {
    if (samples[i] != last_sample_) varied_at_ = heard_at_, last_sample_ = samples[i];
  }
  if (!is_listening_) return;
  if (follows_a_gap) ++dropped_, model_.ear.restart();
  model_.ear.hear(samples, count, [this](const Levels& levels) {
    if (is_waiting_) {  // the network still has the last one
      ++dropped_;
      return;
    }
    model_.ear.front_end.quantise(model_.input());
    levels_ = levels, ended_at_ = heard_at_, is_waiting_ = true;
  });
}

void Listener::pause() {
  Locked locked(board_);
  is_listening_ = is_waiting_ = false;
}

void Listener::resume() {
  Locked locked(board_);
  is_listening_ = model_.id();
}

bool Listener::classify(Reading* reading) {
  {
    Locked locked(board_);
    if (!is_waiting_) return false;
  }
  const bool is_scored = model_.score(reading->scores);
  const auto tenths = [](float level) {
    return static_cast<uint32_t>(rintf(10 * (level - kSilenceDb)));
  };
  reading->model = model_.id() & kMaxId, reading->classes = model_.classes() & 0x7ff;
  reading->uptime_ms = ended_at_ / 1000 & 0xffffffffff;
  reading->level = tenths(levels_.equivalent_db) & 0xfff;
  reading->highest = tenths(levels_.highest_db) & 0xfff;
  Locked locked(board_);
  is_waiting_ = false, dropped_ += !is_scored;
  return is_scored;
}

uint32_t Listener::take_dropped_windows() {
  Locked locked(board_);
  const uint32_t dropped = dropped_;
  dropped_ = 0;
  return dropped;
}

const char* Listener::microphone() {
  Locked locked(board_);
  if (board_.uptime_us() - heard_at_ > kMissingSeconds * kSecond) return "missing";
  return heard_at_ - varied_at_ >= kFlatSeconds * kSecond ? "silent" : "ok";
}

}  // namespace escnas
