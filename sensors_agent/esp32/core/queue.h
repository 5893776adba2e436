// Readings that the server has yet to acknowledge. When it is full, the oldest go, and are counted.
#pragma once

#include <string.h>

#include "constants.h"
#include "region.h"

namespace escnas {

struct __attribute__((packed)) Reading {
  uint64_t model : 53, classes : 11;
  uint64_t uptime_ms : 40, level : 12, highest : 12;  // levels count tenths from kSilenceDb
  uint8_t scores[kMaxClasses];

  size_t size() const { return offsetof(Reading, scores) + classes; }
};

class Queue {
 public:
  Queue(uint8_t* memory, size_t size) : memory_(memory), size_(size) {}

  // Returns how many it dropped to make room.
  uint32_t push(const Reading& reading) {
    uint32_t dropped = 0;
    for (; used_ + reading.size() > size_; ++dropped) pop();
    const auto* bytes = reinterpret_cast<const uint8_t*>(&reading);
    for (size_t i = 0; i < reading.size(); ++i) memory_[(start_ + used_++) % size_] = bytes[i];
    ++end_;
    return dropped;
  }

  // Readings are numbered from 0 as they come.
  uint32_t first() const { return first_; }
  uint32_t count() const { return end_ - first_; }
  void remove_before(uint32_t number) {
    while (first_ < number) pop();
  }

  // `offset` is the sum of the sizes of those before it.
  Reading at(size_t offset) const {
    Reading reading{};
    auto* bytes = reinterpret_cast<uint8_t*>(&reading);
    for (size_t i = 0; i < offsetof(Reading, scores) || i < reading.size(); ++i) {
      bytes[i] = memory_[(start_ + offset + i) % size_];
    }
    return reading;
  }

 private:
  void pop() {
    const size_t size = at(0).size();
    start_ = (start_ + size) % size_, used_ -= size, ++first_;
  }

  uint8_t* memory_;
  size_t size_, start_ = 0, used_ = 0;
  uint32_t first_ = 0, end_ = 0;
};

}  // namespace escnas
