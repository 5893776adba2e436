#include "http.h"

#include <string.h>

#include "esp_http_client.h"
#include "server.h"
#include "wifi.h"

namespace escnas::port::http {
namespace {

int exchange(esp_http_client_handle_t client, const char* body, char* answer, size_t capacity) {
  const int size = static_cast<int>(strlen(body));
  if (esp_http_client_set_header(client, "Content-Type", "application/json") != ESP_OK ||
      esp_http_client_open(client, size) != ESP_OK ||
      esp_http_client_write(client, body, size) != size ||
      esp_http_client_fetch_headers(client) < 0) {
    return 0;
  }
  const int count = esp_http_client_read_response(client, answer, static_cast<int>(capacity - 1));
  if (count < 0) return 0;
  answer[count] = 0;
  return esp_http_client_get_status_code(client);
}

}  // namespace

int post(const Settings& settings, const char* path, const char* body, char* answer,
         size_t capacity) {
  answer[0] = 0;
  if (!wifi::is_online()) return 0;
  const Url url("https", settings, path);
  esp_http_client_config_t config = {};
  config.url = url.text;
  config.method = HTTP_METHOD_POST;
  config.timeout_ms = kNetworkTimeoutMs;
  config.disable_auto_redirect = true;
  set_trust(settings, &config);
  const esp_http_client_handle_t client = esp_http_client_init(&config);
  if (!client) return 0;
  const int status = exchange(client, body, answer, capacity);
  esp_http_client_cleanup(client);
  return status;
}

}  // namespace escnas::port::http
