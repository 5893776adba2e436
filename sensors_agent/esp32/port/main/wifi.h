// The Wi-Fi station, and the clock that it sets. Nothing here waits for the network.
#pragma once

#include "settings.h"

namespace escnas::port::wifi {

// The radio is on from now on, whether or not there is a network.
void start(const Settings& settings);
// Tries to join, if that is due.
void tend();
bool is_online();

}  // namespace escnas::port::wifi
