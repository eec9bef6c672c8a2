// The three string hashes behind TensorFlow's hash buckets.
#pragma once

#include <cstdint>
#include <string_view>

namespace feedline::strings {

// FarmHash's Fingerprint64, designed by Geoff Pike at Google.
uint64_t fingerprint64(std::string_view text);

// MurmurHash64A, designed by Austin Appleby, with TensorFlow's seed.
uint64_t murmur64(std::string_view text);

// The fingerprint of two fingerprints, as TensorFlow computes it for a feature cross.
uint64_t chain_fingerprints(uint64_t first, uint64_t second);

// SipHash-2-4, designed by Jean-Philippe Aumasson and Daniel J. Bernstein.
uint64_t siphash(std::string_view text, uint64_t key0, uint64_t key1);

}  // namespace feedline::strings
