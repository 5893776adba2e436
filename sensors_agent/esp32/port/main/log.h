#pragma once

#include "esp_log.h"

namespace escnas::port {

constexpr char kTag[] = "escnas";

}  // namespace escnas::port
