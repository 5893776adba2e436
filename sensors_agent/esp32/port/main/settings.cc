#include "settings.h"

#include <stdlib.h>
#include <string.h>

#include "core/constants.h"
#include "log.h"
#include "nvs.h"
#include "nvs_flash.h"

namespace escnas::port {
namespace {

constexpr char kScheme[] = "https://";
constexpr size_t kLongestSsid = 32, kLongestPassword = 64, kLongestServer = 200;
constexpr size_t kLongestCode = 128, kLongestCertificate = 4000;

enum class Need { kRequired, kOptional };

// Null if it cannot be used.
char* read_text(nvs_handle_t nvs, const char* key, size_t longest, Need need) {
  static char empty[1];
  size_t size = 0;  // with the NUL
  esp_err_t error = nvs_get_str(nvs, key, nullptr, &size);
  if (error == ESP_ERR_NVS_NOT_FOUND || (error == ESP_OK && size <= 1)) {
    if (need == Need::kOptional) return empty;
    ESP_LOGE(kTag, "The setting '%s' is missing.", key);
    return nullptr;
  }
  if (size > longest + 1) {
    ESP_LOGE(kTag, "The setting '%s' is longer than %zu bytes.", key, longest);
    return nullptr;
  }
  char* text = nullptr;
  if (error == ESP_OK) {
    text = static_cast<char*>(malloc(size));
    error = text ? nvs_get_str(nvs, key, text, &size) : ESP_ERR_NO_MEM;
  }
  if (error == ESP_OK) return text;
  ESP_LOGE(kTag, "Cannot read the setting '%s': %s.", key, esp_err_to_name(error));
  free(text);
  return nullptr;
}

const char* read_server(nvs_handle_t nvs) {
  char* url = read_text(nvs, kNvsServer, kLongestServer, Need::kRequired);
  if (!url) return nullptr;
  for (size_t size = strlen(url); size && url[size - 1] == '/'; --size) url[size - 1] = 0;
  if (!strncmp(url, kScheme, strlen(kScheme))) return url + strlen(kScheme);
  ESP_LOGE(kTag, "The setting '%s' must look like https://host:8000.", kNvsServer);
  return nullptr;
}

}  // namespace

bool read_settings(Settings* settings) {
  nvs_handle_t nvs;
  esp_err_t error = nvs_flash_init();  // no erasing if this fails: it has the only copy
  if (error == ESP_OK) error = nvs_open(kNvsNamespace, NVS_READONLY, &nvs);
  if (error != ESP_OK) {
    ESP_LOGE(kTag, "There are no settings to read in NVS: %s.", esp_err_to_name(error));
    return false;
  }
  settings->ssid = read_text(nvs, kNvsSsid, kLongestSsid, Need::kRequired);
  settings->password = read_text(nvs, kNvsPassword, kLongestPassword, Need::kOptional);
  settings->server = read_server(nvs);
  settings->enrolment_code = read_text(nvs, kNvsCode, kLongestCode, Need::kRequired);
  settings->certificate = read_text(nvs, kNvsCertificate, kLongestCertificate, Need::kOptional);
  nvs_close(nvs);
  nvs_flash_deinit();
  return settings->ssid && settings->password && settings->server && settings->enrolment_code &&
         settings->certificate;
}

}  // namespace escnas::port
