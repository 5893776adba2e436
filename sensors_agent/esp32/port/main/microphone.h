// An ICS-43434 or INMP441 in the left slot, and the audio task that reads it.
#pragma once

#include "core/agent.h"

namespace escnas::port::microphone {

// The agent hears nothing until the first `tune`.
void start(Agent& agent);
// As `Board::tune_microphone`. Once it returns, the agent hears nothing at the old rate.
// It waits for the audio task, so the caller must not hold `Board::lock`.
uint32_t tune(uint32_t wanted);
uint32_t highest_rate();

}  // namespace escnas::port::microphone
