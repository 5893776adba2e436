// The core's `Board`, made of the other parts.
#pragma once

#include <sys/time.h>

#include "core/board.h"
#include "esp_partition.h"
#include "esp_random.h"
#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/semphr.h"
#include "http.h"
#include "inference.h"
#include "log.h"
#include "microphone.h"
#include "settings.h"
#include "vitals.h"
#include "websocket.h"

namespace escnas::port {

class EspBoard final : public Board {
 public:
  EspBoard(const Settings& settings, const esp_partition_t* models)
      : settings_(settings), models_(models), mutex_(xSemaphoreCreateMutexStatic(&mutex_state_)) {}

  uint64_t uptime_us() override { return esp_timer_get_time(); }
  double unix_time() override {
    timeval now;
    gettimeofday(&now, nullptr);
    return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_usec) / kSecond;
  }
  // Truly random only once `wifi::start` has switched the radio on.
  void random(uint8_t* bytes, size_t size) override { esp_fill_random(bytes, size); }
  void log(const char* line) override { ESP_LOGI(kTag, "%s", line); }
  Vitals vitals() override { return vitals::measure(); }

  void lock() override { xSemaphoreTake(mutex_, portMAX_DELAY); }
  void unlock() override { xSemaphoreGive(mutex_); }
  uint32_t tune_microphone(uint32_t wanted) override { return microphone::tune(wanted); }

  bool erase_sector(size_t offset) override {
    return esp_partition_erase_range(models_, offset, kSectorBytes) == ESP_OK;
  }
  bool write(size_t offset, const uint8_t* bytes, size_t size) override {
    return esp_partition_write(models_, offset, bytes, size) == ESP_OK;
  }

  int post(const char* path, const char* body, char* answer, size_t capacity) override {
    return http::post(settings_, path, body, answer, capacity);
  }
  void connect(const char* path, const char* authorization) override {
    websocket::connect(settings_, path, authorization);
  }
  bool send(const char* text, size_t size) override { return websocket::send(text, size); }
  void disconnect() override { websocket::disconnect(); }
  void refused(const char* reason) override {
    ESP_LOGE(kTag, "The server refused this sensor: %s", reason);
  }

  Fault load_network(const uint8_t* tflite, size_t size, uint8_t* arena, size_t arena_bytes,
                     Network* network) override {
    return inference::load(tflite, size, arena, arena_bytes, network);
  }
  bool invoke() override { return inference::invoke(); }
  void unload_network() override { inference::unload(); }

 private:
  const Settings settings_;
  const esp_partition_t* const models_;
  StaticSemaphore_t mutex_state_;
  const SemaphoreHandle_t mutex_;
};

}  // namespace escnas::port
