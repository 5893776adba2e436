#pragma once

#include <stddef.h>

#include "settings.h"

namespace escnas::port::http {

// As `Board::post`. It follows no redirect.
int post(const Settings& settings, const char* path, const char* body, char* answer,
         size_t capacity);

}  // namespace escnas::port::http
