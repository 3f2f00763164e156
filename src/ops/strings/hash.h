// The hash functions whose values models depend on, bit for bit.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace rillet {

// FarmHash's 64-bit fingerprint.
uint64_t Fingerprint64(std::string_view bytes);
// The fingerprint of a sequence, from that of its start and that of its next item.
uint64_t ChainFingerprints(uint64_t start, uint64_t next);

// SipHash-2-4.
uint64_t SipHash(const std::array<uint64_t, 2>& key, std::string_view bytes);

// MurmurHash64A, with TensorFlow's seed.
uint64_t MurmurHash(std::string_view bytes);

}  // namespace rillet
