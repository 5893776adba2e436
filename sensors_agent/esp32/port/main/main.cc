// Start-up, and the main task's loop.
#include <stdio.h>

#include "core/agent.h"
#include "esp_board.h"
#include "esp_heap_caps.h"
#include "esp_partition.h"
#include "esp_system.h"
#include "esp_task_wdt.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"
#include "inference.h"
#include "log.h"
#include "microphone.h"
#include "sdkconfig.h"
#include "settings.h"
#include "vitals.h"
#include "websocket.h"
#include "wifi.h"

namespace escnas::port {
namespace {

struct Room {
  const char* title_suffix;
  uint32_t heap;
  size_t workspace_bytes, queue_bytes, flash_bytes;
};

#if CONFIG_SPIRAM
constexpr Room kRoom = {" with 8 MB of PSRAM", MALLOC_CAP_SPIRAM, kPsramWorkspaceBytes,
                        kPsramQueueBytes, kPsramFlashBytes};
#else
constexpr Room kRoom = {"", MALLOC_CAP_INTERNAL, kWorkspaceBytes, kQueueBytes, kFlashBytes};
#endif

// One step may hold a name lookup, a TLS handshake and a POST, each slow to time out.
constexpr uint32_t kWatchdogMs = 120'000;
constexpr uint32_t kRestMs = 10, kComplaintMs = 10'000;

// A restart would mend nothing. It repeats itself for whoever opens the console later.
[[noreturn]] void halt(const char* reason) {
  for (;;) {
    ESP_LOGE(kTag, "%s", reason);
    vTaskDelay(pdMS_TO_TICKS(kComplaintMs));
  }
}

uint8_t* allocate(size_t size) {
  void* start = heap_caps_aligned_calloc(16, 1, size, kRoom.heap | MALLOC_CAP_8BIT);
  if (!start) halt("This board has too little RAM for the workspace and the queue.");
  return static_cast<uint8_t*>(start);
}

const esp_partition_t* find_models() {
  const esp_partition_t* models =
      esp_partition_find_first(ESP_PARTITION_TYPE_DATA, ESP_PARTITION_SUBTYPE_ANY, "models");
  if (!models || models->size != kRoom.flash_bytes) {
    halt("The partition 'models' is missing or has the wrong size. Flash this build's table.");
  }
  return models;
}

const uint8_t* map(const esp_partition_t* partition) {
  const void* start;
  esp_partition_mmap_handle_t handle;
  ESP_ERROR_CHECK(
      esp_partition_mmap(partition, 0, partition->size, ESP_PARTITION_MMAP_DATA, &start, &handle));
  return static_cast<const uint8_t*>(start);
}

bool has_crashed() {
  const esp_reset_reason_t reason = esp_reset_reason();
  return reason == ESP_RST_PANIC || reason == ESP_RST_INT_WDT || reason == ESP_RST_TASK_WDT ||
         reason == ESP_RST_WDT || reason == ESP_RST_CPU_LOCKUP;
}

Setup make_setup(const Settings& settings, const esp_partition_t* models) {
  static char hardware[48];
  snprintf(hardware, sizeof hardware, "%s%s", kHardware, kRoom.title_suffix);
  Setup setup = {};
  setup.enrolment_code = settings.enrolment_code;
  setup.hardware = hardware;
  setup.max_sample_rate = microphone::highest_rate();
  setup.crashed = has_crashed();
  setup.flash = map(models);
  setup.flash_bytes = kRoom.flash_bytes;
  setup.workspace = allocate(kRoom.workspace_bytes);
  setup.workspace_bytes = kRoom.workspace_bytes;
  setup.queue = allocate(kRoom.queue_bytes);
  setup.queue_bytes = kRoom.queue_bytes;
  return setup;
}

void start_watchdog() {
  esp_task_wdt_config_t config = {};
  config.timeout_ms = kWatchdogMs;
  config.idle_core_mask = (1 << configNUMBER_OF_CORES) - 1;
  config.trigger_panic = true;
  ESP_ERROR_CHECK(esp_task_wdt_init(&config));
  ESP_ERROR_CHECK(esp_task_wdt_add(nullptr));
}

[[noreturn]] void run() {
  Settings settings;
  if (!read_settings(&settings)) halt("Not provisioned: write the settings to flash at 0x9000.");
  const esp_partition_t* models = find_models();
  static EspBoard board(settings, models);
  // Before Wi-Fi, while the heap is still in one piece.
  static Agent agent(board, make_setup(settings, models));

  start_watchdog();
  inference::start();
  microphone::start(agent);
  websocket::start();
  vitals::start();
  wifi::start(settings);  // before the first step, which draws random bytes

  for (;;) {
    wifi::tend();
    const bool had_news = websocket::deliver(agent);
    const bool is_busy = agent.step();
    if (agent.is_healthy()) esp_task_wdt_reset();
    // At least a tick, so that the idle task runs between two inferences of a benchmark.
    vTaskDelay(had_news || is_busy ? 1 : pdMS_TO_TICKS(kRestMs));
  }
}

}  // namespace
}  // namespace escnas::port

extern "C" void app_main() { escnas::port::run(); }
