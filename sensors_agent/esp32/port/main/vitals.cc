#include "vitals.h"

#include <math.h>

#include "driver/temperature_sensor.h"
#include "esp_heap_caps.h"
#include "esp_timer.h"
#include "freertos/FreeRTOS.h"
#include "freertos/task.h"

namespace escnas::port::vitals {
namespace {

temperature_sensor_handle_t thermometer;

float temperature_c() {
  float celsius;
  const bool is_read =
      thermometer && temperature_sensor_get_celsius(thermometer, &celsius) == ESP_OK;
  return is_read ? celsius : NAN;
}

float cpu_percent() {
  static uint64_t last_us, last_idle_us;
  const uint64_t now_us = esp_timer_get_time();
  uint64_t idle_us = 0;
  for (BaseType_t core = 0; core < configNUMBER_OF_CORES; ++core) {
    idle_us += ulTaskGetIdleRunTimeCounterForCore(core);
  }
  const float idle = static_cast<float>(idle_us - last_idle_us) /
                     static_cast<float>(configNUMBER_OF_CORES * (now_us - last_us));
  last_us = now_us;
  last_idle_us = idle_us;
  return fmaxf(0, 100 * (1 - idle));
}

}  // namespace

void start() {
  temperature_sensor_config_t config = {};
  config.range_min = -10;
  config.range_max = 80;
  config.clk_src = TEMPERATURE_SENSOR_CLK_SRC_DEFAULT;
  if (temperature_sensor_install(&config, &thermometer) != ESP_OK ||
      temperature_sensor_enable(thermometer) != ESP_OK) {
    thermometer = nullptr;
  }
}

Vitals measure() {
  const size_t free_bytes = heap_caps_get_free_size(MALLOC_CAP_INTERNAL | MALLOC_CAP_8BIT);
  return {cpu_percent(), temperature_c(), static_cast<int32_t>(free_bytes)};
}

}  // namespace escnas::port::vitals
