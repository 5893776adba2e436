// TFLite Micro, with one model at a time.
#pragma once

#include "core/board.h"

namespace escnas::port::inference {

void start();

// As `Board::load_network`, `invoke` and `unload_network`.
Fault load(const uint8_t* tflite, size_t size, uint8_t* arena, size_t arena_bytes,
           Network* network);
bool invoke();
void unload();

}  // namespace escnas::port::inference
