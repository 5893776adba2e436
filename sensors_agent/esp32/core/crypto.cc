#include "crypto.h"

#include <psa/crypto.h>

#include "constants.h"

namespace escnas {

bool sha256(const void* bytes, size_t size, uint8_t digest[kDigestBytes]) {
  size_t written;
  return psa_crypto_init() == PSA_SUCCESS &&
         psa_hash_compute(PSA_ALG_SHA_256, static_cast<const uint8_t*>(bytes), size, digest,
                          kDigestBytes, &written) == PSA_SUCCESS;
}

bool is_signed_by(const uint8_t* public_key, const uint8_t* bytes, size_t size,
                  const uint8_t* signature) {
  constexpr psa_algorithm_t kAlgorithm = PSA_ALG_ECDSA(PSA_ALG_SHA_256);
  uint8_t digest[kDigestBytes];
  if (!sha256(bytes, size, digest)) return false;
  psa_key_attributes_t attributes = psa_key_attributes_init();
  psa_set_key_type(&attributes, PSA_KEY_TYPE_ECC_PUBLIC_KEY(PSA_ECC_FAMILY_SECP_R1));
  psa_set_key_usage_flags(&attributes, PSA_KEY_USAGE_VERIFY_HASH);
  psa_set_key_algorithm(&attributes, kAlgorithm);
  psa_key_id_t key;
  if (psa_import_key(&attributes, public_key, kPublicKeyBytes, &key) != PSA_SUCCESS) return false;
  const psa_status_t verdict =
      psa_verify_hash(key, kAlgorithm, digest, sizeof digest, signature, kSignatureBytes);
  psa_destroy_key(key);
  return verdict == PSA_SUCCESS;
}

}  // namespace escnas
