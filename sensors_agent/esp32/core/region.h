// Memory is handed out from fixed regions, and only ever given back whole.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, size) (void)0
#endif

namespace escnas {

template <typename T>
constexpr T lesser(T a, T b) {
  return a < b ? a : b;
}
template <typename T>
constexpr T greater(T a, T b) {
  return a > b ? a : b;
}
template <typename T>
constexpr T within(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

class Region {
 public:
  Region(uint8_t* start, size_t size) : low_(start), high_(start + (size & ~size_t{15})) {
    ASAN_POISON_MEMORY_REGION(start, size);
  }

  // 16-byte aligned, or null when it is full.
  template <typename T>
  T* take(size_t count) {
    if (count > left() / sizeof(T) || rounded(count * sizeof(T), 16) > left()) return nullptr;
    uint8_t* start = low_;
    low_ += rounded(count * sizeof(T), 16);
    ASAN_UNPOISON_MEMORY_REGION(start, count * sizeof(T));
    return reinterpret_cast<T*>(start);
  }

  // From the other end, for what is needed only for a while.
  void* borrow(size_t size) {
    if (size > left() || rounded(size, 8) > left()) return nullptr;
    high_ -= rounded(size, 8);
    borrowed_ += rounded(size, 8);
    ASAN_UNPOISON_MEMORY_REGION(high_, size);
    return high_;
  }

  void end_borrowing() { high_ += borrowed_, borrowed_ = 0; }

  uint8_t* rest(size_t* size) {
    ASAN_UNPOISON_MEMORY_REGION(low_, left());
    *size = left();
    return low_;
  }

 private:
#ifdef __SANITIZE_ADDRESS__
  static constexpr size_t kGuard = 8;  // stays poisoned, so an overrun is seen
#else
  static constexpr size_t kGuard = 0;
#endif
  static size_t rounded(size_t size, size_t step) {
    return (size + kGuard + step - 1) / step * step;
  }
  size_t left() const { return static_cast<size_t>(high_ - low_); }

  uint8_t *low_, *high_;
  size_t borrowed_ = 0;
};

}  // namespace escnas
