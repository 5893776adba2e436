// What provisioning wrote to NVS.
#pragma once

namespace escnas::port {

// None is null, and all last for ever.
struct Settings {
  const char* ssid;
  const char* password;  // empty for an open network
  const char* server;    // host and port, with no scheme and no final slash
  const char* enrolment_code;
  const char* certificate;  // empty to trust the public authorities
};

// Logs what is wrong when it returns false.
bool read_settings(Settings* settings);

}  // namespace escnas::port
