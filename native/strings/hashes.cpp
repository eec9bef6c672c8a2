#include "strings/hashes.h"

#include <utility>

#include "words.h"

namespace feedline::strings {
namespace {

constexpr uint64_t kPrime0 = 0xc3a5c85c97cb3127, kPrime1 = 0xb492b66fbe98f273,
                   kPrime2 = 0x9ae16a3b2f90404f;

uint64_t right(uint64_t value, int bits) { return value >> bits | value << (64 - bits); }
uint64_t left(uint64_t value, int bits) { return right(value, 64 - bits); }
uint64_t fold(uint64_t value) { return value ^ value >> 47; }

constexpr uint64_t kMurmurFactor = 0xc6a4a7935bd1e995;

uint64_t murmur_step(uint64_t state, uint64_t word) {
  return (state ^ fold(word * kMurmurFactor) * kMurmurFactor) * kMurmurFactor;
}

uint64_t merge(uint64_t first, uint64_t second, uint64_t factor) {
  return fold((second ^ fold((first ^ second) * factor)) * factor) * factor;
}

uint64_t fingerprint_to_16(const char* text, size_t size, uint64_t factor) {
  if (size == 0) return kPrime2;
  if (size < 4) {
    const uint64_t front = uint8_t(text[0]) | uint8_t(text[size / 2]) << 8;
    const uint64_t back = size + 4 * uint8_t(text[size - 1]);
    return fold(front * kPrime2 ^ back * kPrime0) * kPrime2;
  }
  if (size < 8) return merge(size + 8 * load(text, 4), load(text + size - 4, 4), factor);
  const uint64_t head = load(text) + kPrime2, tail = load(text + size - 8);
  return merge(right(tail, 37) * factor + head, (right(head, 25) + tail) * factor, factor);
}

uint64_t fingerprint_to_64(const char* text, size_t size, uint64_t factor) {
  const char* end = text + size;
  const uint64_t first = load(text) * (size <= 32 ? kPrime1 : kPrime2), second = load(text + 8);
  const uint64_t last = load(end - 8) * factor;
  const uint64_t sum = right(first + second, 43) + right(last, 30) + load(end - 16) * kPrime2;
  const uint64_t outer = merge(sum, first + right(second + kPrime2, 18) + last, factor);
  if (size <= 32) return outer;
  const uint64_t third = load(text + 16) * factor, fourth = load(text + 24);
  const uint64_t inner = (sum + load(end - 32)) * factor;
  return merge(right(third + fourth, 43) + right(inner, 30) + (outer + load(end - 24)) * factor,
               third + right(fourth + first, 18) + inner, factor);
}

// The 56 bytes of state that take a long string in blocks of 64.
class LongFingerprint {
 public:
  static uint64_t of(const char* text, size_t size) {
    LongFingerprint state;
    state.x = kSeed * kPrime2 + load(text);
    for (size_t at = 0; at + 64 < size; at += 64) state.absorb(text + at, kPrime1, 1);
    return state.finish(text + size - 64, (size - 1) % 64);
  }

 private:
  static constexpr uint64_t kSeed = 81;

  struct Half {
    uint64_t low = 0, high = 0;

    void absorb(const char* bytes, uint64_t seed0, uint64_t seed1) {
      const uint64_t start = seed0 + load(bytes), last = load(bytes + 24);
      const uint64_t total = start + load(bytes + 8) + load(bytes + 16);
      low = total + last;
      high = right(seed1 + start + last, 21) + right(total, 44) + start;
    }
  };

  void absorb(const char* block, uint64_t factor, uint64_t weight) {
    x = right(x + y + front.low + load(block + 8), 37) * factor ^ back.high * weight;
    y = right(y + front.high + load(block + 48), 42) * factor + front.low * weight +
        load(block + 40);
    z = right(z + back.low, 33) * factor;
    front.absorb(block, front.high * factor, x + back.low);
    back.absorb(block + 32, z + back.high, y + load(block + 16));
    std::swap(x, z);
  }

  uint64_t finish(const char* last_block, uint64_t remainder) {
    const uint64_t factor = kPrime1 + 2 * (z & 0xFF);
    back.low += remainder;
    front.low += back.low;
    back.low += front.low;
    absorb(last_block, factor, 9);
    return merge(merge(front.low, back.low, factor) + fold(y) * kPrime0 + z,
                 merge(front.high, back.high, factor) + x, factor);
  }

  uint64_t x = 0, y = kSeed * kPrime1 + 113, z = fold(y * kPrime2 + 113) * kPrime2;
  Half front, back;
};

}  // namespace

uint64_t fingerprint64(std::string_view text) {
  const size_t size = text.size();
  if (size > 64) return LongFingerprint::of(text.data(), size);
  return (size <= 16 ? fingerprint_to_16 : fingerprint_to_64)(text.data(), size,
                                                              kPrime2 + 2 * size);
}

uint64_t murmur64(std::string_view text) {
  uint64_t state = 0xdecafcaffe ^ (text.size() * kMurmurFactor);
  for (; text.size() >= 8; text.remove_prefix(8)) state = murmur_step(state, load(text.data()));
  if (!text.empty()) state = (state ^ load(text.data(), text.size())) * kMurmurFactor;
  return fold(fold(state) * kMurmurFactor);
}

uint64_t chain_fingerprints(uint64_t first, uint64_t second) {
  return fold(fold(murmur_step(first ^ kMurmurFactor, second)) * kMurmurFactor);
}

uint64_t siphash(std::string_view text, uint64_t key0, uint64_t key1) {
  uint64_t a = key0 ^ 0x736f6d6570736575, b = key1 ^ 0x646f72616e646f6d;
  uint64_t c = key0 ^ 0x6c7967656e657261, d = key1 ^ 0x7465646279746573;
  const auto rounds = [&](int count) {
    for (; count; --count) {
      a += b, b = left(b, 13) ^ a, a = left(a, 32);
      c += d, d = left(d, 16) ^ c;
      a += d, d = left(d, 21) ^ a;
      c += b, b = left(b, 17) ^ c, c = left(c, 32);
    }
  };
  const auto absorb = [&](uint64_t block) {
    d ^= block;
    rounds(2);
    a ^= block;
  };
  const size_t whole = text.size() / 8 * 8;
  for (size_t at = 0; at < whole; at += 8) absorb(load(text.data() + at));
  absorb(load(text.data() + whole, text.size() - whole) | uint64_t(text.size()) << 56);
  c ^= 0xFF;
  rounds(4);
  return a ^ b ^ c ^ d;
}

}  // namespace feedline::strings
