#pragma once

#include <stddef.h>
#include <stdint.h>

namespace escnas {

constexpr size_t kDigestBytes = 32;

bool sha256(const void* bytes, size_t size, uint8_t digest[kDigestBytes]);
// ECDSA P-256, with a raw signature and an uncompressed key.
bool is_signed_by(const uint8_t* public_key, const uint8_t* bytes, size_t size,
                  const uint8_t* signature);

}  // namespace escnas
