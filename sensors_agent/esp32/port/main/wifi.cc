#include "wifi.h"

#include <string.h>

#include <atomic>

#include "esp_event.h"
#include "esp_netif.h"
#include "esp_netif_sntp.h"
#include "esp_timer.h"
#include "esp_wifi.h"
#include "log.h"

namespace escnas::port::wifi {
namespace {

constexpr int64_t kRetryUs = 5'000'000;
constexpr char kTimeServer[] = "pool.ntp.org";

std::atomic<bool> must_join{false}, has_address{false};
int64_t join_at = 0;

void on_started(void*, esp_event_base_t, int32_t, void*) { must_join = true; }

void on_disconnected(void*, esp_event_base_t, int32_t, void* data) {
  const auto* event = static_cast<const wifi_event_sta_disconnected_t*>(data);
  ESP_LOGW(kTag, "No Wi-Fi (reason %d). It will try again.", event->reason);
  has_address = false;
  must_join = true;
}

void on_address(void*, esp_event_base_t, int32_t, void*) {
  has_address = true;
  esp_netif_sntp_start();
}

void configure_station(const Settings& settings) {
  wifi_config_t config = {};
  wifi_sta_config_t& station = config.sta;
  // Either may fill its field, with no NUL. Their lengths were checked as they were read.
  memcpy(station.ssid, settings.ssid, strlen(settings.ssid));
  memcpy(station.password, settings.password, strlen(settings.password));
  station.scan_method = WIFI_ALL_CHANNEL_SCAN;  // to find the strongest access point
  station.threshold.authmode = settings.password[0] ? WIFI_AUTH_WPA2_PSK : WIFI_AUTH_OPEN;
  station.sae_pwe_h2e = WPA3_SAE_PWE_BOTH;
  if (const esp_err_t error = esp_wifi_set_config(WIFI_IF_STA, &config)) {
    ESP_LOGE(kTag, "The Wi-Fi name or password is not valid: %s.", esp_err_to_name(error));
  }
}

void prepare_clock() {
  esp_sntp_config_t config = {};
  config.num_of_servers = 1;
  config.servers[0] = kTimeServer;
  ESP_ERROR_CHECK(esp_netif_sntp_init(&config));
}

}  // namespace

void start(const Settings& settings) {
  ESP_ERROR_CHECK(esp_netif_init());
  ESP_ERROR_CHECK(esp_event_loop_create_default());
  esp_netif_create_default_wifi_sta();
  prepare_clock();
  ESP_ERROR_CHECK(
      esp_event_handler_register(WIFI_EVENT, WIFI_EVENT_STA_START, on_started, nullptr));
  ESP_ERROR_CHECK(esp_event_handler_register(WIFI_EVENT, WIFI_EVENT_STA_DISCONNECTED,
                                             on_disconnected, nullptr));
  ESP_ERROR_CHECK(esp_event_handler_register(IP_EVENT, IP_EVENT_STA_GOT_IP, on_address, nullptr));

  const wifi_init_config_t config = WIFI_INIT_CONFIG_DEFAULT();
  ESP_ERROR_CHECK(esp_wifi_init(&config));
  ESP_ERROR_CHECK(esp_wifi_set_storage(WIFI_STORAGE_RAM));
  ESP_ERROR_CHECK(esp_wifi_set_mode(WIFI_MODE_STA));
  configure_station(settings);
  ESP_ERROR_CHECK(esp_wifi_start());
  // A radio that sleeps gives no entropy, and delays every piece of a bundle.
  ESP_ERROR_CHECK(esp_wifi_set_ps(WIFI_PS_NONE));
}

void tend() {
  const int64_t now = esp_timer_get_time();
  if (now < join_at || !must_join.exchange(false)) return;
  join_at = now + kRetryUs;
  if (const esp_err_t error = esp_wifi_connect()) {
    ESP_LOGW(kTag, "Cannot try to join the Wi-Fi network: %s.", esp_err_to_name(error));
    must_join = true;
  }
}

bool is_online() { return has_address; }

}  // namespace escnas::port::wifi
