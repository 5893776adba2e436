// What the HTTP and websocket clients share: where the server is, and how it proves itself.
#pragma once

#include <stdio.h>

#include "esp_crt_bundle.h"
#include "settings.h"

namespace escnas::port {

constexpr int kNetworkTimeoutMs = 10'000;

struct Url {
  Url(const char* scheme, const Settings& settings, const char* path) {
    snprintf(text, sizeof text, "%s://%s%s", scheme, settings.server, path);
  }
  char text[256];
};

template <typename ClientConfig>
void set_trust(const Settings& settings, ClientConfig* config) {
  if (settings.certificate[0]) {
    config->cert_pem = settings.certificate;
    config->skip_cert_common_name_check = true;  // the pin names the server, at any address
  } else {
    config->crt_bundle_attach = esp_crt_bundle_attach;
  }
}

}  // namespace escnas::port
