#pragma once

#include "core/board.h"

namespace escnas::port::vitals {

void start();
// The load is the mean of both cores since the last call. The memory is internal RAM alone.
Vitals measure();

}  // namespace escnas::port::vitals
