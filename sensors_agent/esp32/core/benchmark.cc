#include "benchmark.h"

#include <math.h>

namespace escnas {
namespace {

float probe_sample(const Probe& probe, uint32_t n) {
  constexpr float kTurn = 1 / 4294967296.0f;  // all the arithmetic wraps at 32 bits
  const float phase = static_cast<float>((probe.pitch + probe.sweep * n) * n) * kTurn;
  const float fade = static_cast<float>(probe.pulse * n) * kTurn;
  uint32_t mixed = (n + probe.pitch) * kMixers[0];
  mixed = (mixed ^ mixed >> 15) * kMixers[1];
  const float hiss = static_cast<float>(mixed) * kTurn - 0.5f;
  return sinf(2 * static_cast<float>(M_PI) * phase) * fade * fade / 2 + probe.noise * hiss;
}

void add_median_and_tail(cJSON* list, uint32_t* times_us) {
  for (uint32_t i = 1; i < kProbeWindows; ++i) {  // qsort may allocate
    const uint32_t time = times_us[i];
    uint32_t at = i;
    for (; at && times_us[at - 1] > time; --at) times_us[at] = times_us[at - 1];
    times_us[at] = time;
  }
  cJSON_AddItemToArray(list, cJSON_CreateNumber(times_us[kProbeWindows / 2] / 1000.0));
  cJSON_AddItemToArray(list, cJSON_CreateNumber(times_us[kProbeWindows * 95 / 100] / 1000.0));
}

}  // namespace

bool Benchmark::step() {
  FrontEnd& front_end = model_.ear.front_end;
  uint32_t& front_end_us = front_end_us_[done_] = 0;
  const auto timed = [this](uint32_t& total_us, auto work) {
    const uint64_t started = board_.uptime_us();
    work();
    total_us += static_cast<uint32_t>(board_.uptime_us() - started);
  };
  front_end.begin_window();
  for (uint32_t n = 0; !front_end.is_full();) {
    float block[256];
    for (float& sample : block) sample = probe_sample(kProbes[done_], n++);
    timed(front_end_us, [&] { front_end.take(block, 256); });
  }
  timed(front_end_us, [&] { front_end.quantise(model_.input()); });
  bool is_scored = false;
  timed(network_us_[done_] = 0, [&] { is_scored = model_.score(scores_[done_]); });
  ++done_;
  return is_scored;
}

void Benchmark::describe(json::Object figures, size_t core_bytes) {
  add_median_and_tail(figures.list("front_end_ms"), front_end_us_);
  add_median_and_tail(figures.list("network_ms"), network_us_);
  figures.whole("peak_memory_bytes", core_bytes + model_.workspace_used());
  cJSON* list = figures.list("scores");
  for (const uint8_t* scores : scores_)
    cJSON_AddItemToArray(list, json::encoded(scores, model_.classes()));
}

}  // namespace escnas
