// One connection at a time. Only the main task calls these.
#pragma once

#include "core/agent.h"
#include "settings.h"

namespace escnas::port::websocket {

void start();

// As in `Board`.
void connect(const Settings& settings, const char* path, const char* authorization);
bool send(const char* text, size_t size);
void disconnect();

// Tells the agent the next thing that happened. False if there was nothing.
bool deliver(Agent& agent);

}  // namespace escnas::port::websocket
