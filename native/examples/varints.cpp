#include "examples/varints.h"

#include <algorithm>

#include "cpu/lanes.h"

namespace feedline::examples {
namespace {

constexpr size_t kBlock = 64;
// A varint that starts in a block is loaded as two words, whatever its length.
constexpr size_t kBlockReach = kBlock + 16;

// Bit i is set if byte i of the block does not end a varint.
uint64_t continued_bytes(const char* block) {
  uint64_t bits = 0;
  for (int i = 0; i < 8; ++i) {
    const uint64_t tops = load(block + 8 * i) & kContinuationBits;
    bits |= (tops * 0x0002040810204081 >> 56) << 8 * i;
  }
  return bits;
}

// Decodes the varints that end at the bits of `finals`, and returns how many bytes they take.
// Knowing the ends first leaves no branch that depends on a short varint's length.
size_t decode_block(const char* block, uint64_t finals, int64_t*& out) {
  if (finals == 0) throw kLongVarint;
  size_t start = 0;
  do {
    const size_t end = __builtin_ctzll(finals) + 1;
    const size_t size = end - start;
    const uint64_t word = load(block + start);
    if (size <= 8) {
      *out++ = join_septets(word & ~uint64_t{0} >> (64 - 8 * size));
    } else {
      if (size > kMaxVarintBytes) throw kLongVarint;
      const uint64_t high = load(block + start + 8) & 0xffff >> 8 * (kMaxVarintBytes - size);
      *out++ = join_septets(word) | join_septets(high) << 56;
    }
    start = end;
    finals &= finals - 1;
  } while (finals);
  return start;
}

template <uint64_t (*continued)(const char*)>
__attribute__((always_inline)) inline int64_t* decode_blocks(Bytes run, int64_t* out) {
  while (run.size() >= kBlockReach) {
    run.remove_prefix(decode_block(run.data(), ~continued(run.data()), out));
  }
  while (!run.empty()) {
    char padded[kBlockReach] = {};
    const size_t size = std::min(run.size(), kBlock);
    std::memcpy(padded, run.data(), size);
    const uint64_t present = ~uint64_t{0} >> (kBlock - size);
    run.remove_prefix(decode_block(padded, ~continued(padded) & present, out));
  }
  return out;
}

#ifdef VECTOR_CODE
VECTOR_CODE uint64_t continued_lanes(const char* block) { return cpu::lanes::top_bits(block); }

VECTOR_CODE __attribute__((flatten)) int64_t* decode_with_vectors(Bytes run, int64_t* out) {
  return decode_blocks<continued_lanes>(run, out);
}
#endif

// Only AVX-512 can pack the bytes of a vector that a mask chooses, which this kernel is built on.
#if defined(__x86_64__)

#define FEEDLINE_AVX512 \
  __attribute__((target("avx512f,avx512bw,avx512vbmi,avx512vbmi2,bmi2,popcnt,lzcnt")))

// `join_septets` on each of eight words whose continuation bits are clear.
FEEDLINE_AVX512 inline __m512i join_lanes(__m512i septets) {
  const __m512i pairs = _mm512_maddubs_epi16(_mm512_set1_epi16(-0x7fff), septets);  // 1, 128
  const __m512i quads = _mm512_madd_epi16(pairs, _mm512_set1_epi32(0x40000001));    // 1, 2^14
  const auto words = reinterpret_cast<__v8du>(quads);
  return reinterpret_cast<__m512i>((words & 0xfffffff) | (words >> 32) << 28);
}

// Moves each varint of a block into a lane of its own, eight at a time.
FEEDLINE_AVX512 int64_t* decode_varints_avx512(Bytes run, int64_t* out) {
  constexpr long long kOnes = 0x0101010101010101;
  const __m512i eight = _mm512_set1_epi8(8);
  const __m512i place_in_lane = _mm512_set1_epi64(0x0706050403020100);
  const __m512i lane =
      _mm512_setr_epi64(0, kOnes, 2 * kOnes, 3 * kOnes, 4 * kOnes, 5 * kOnes, 6 * kOnes, 7 * kOnes);
  const auto lane_start = reinterpret_cast<__m512i>(reinterpret_cast<__v8du>(lane) << 3);
  const __m512i place = _mm512_add_epi8(lane_start, place_in_lane);
  while (!run.empty()) {
    const uint64_t present = _bzhi_u64(~uint64_t{0}, std::min(run.size(), kBlock));
    const __m512i block = _mm512_maskz_loadu_epi8(present, run.data());
    const uint64_t finals = ~_mm512_movepi8_mask(block) & present;
    const __m512i starts = _mm512_maskz_compress_epi8(finals << 1 | 1, place);
    const __m512i ends = _mm512_maskz_compress_epi8(finals, place);
    const int count = _mm_popcnt_u64(finals);
    const uint64_t values = _bzhi_u64(~uint64_t{0}, count);
    const __m512i extra_bytes = _mm512_maskz_sub_epi8(values, ends, starts);
    if (!count || _mm512_cmpge_epu8_mask(extra_bytes, _mm512_set1_epi8(kMaxVarintBytes))) {
      throw kLongVarint;
    }
    const bool has_long = _mm512_cmpge_epu8_mask(extra_bytes, eight);
    const __m512i septets = _mm512_and_si512(block, _mm512_set1_epi8(0x7f));
    __m512i value = lane;
    for (int i = 0; i < count; i += 8, value = _mm512_add_epi8(value, eight)) {
      const __m512i end = _mm512_maskz_permutexvar_epi8(~0ull, value, ends);
      __m512i from = _mm512_maskz_permutexvar_epi8(~0ull, value, starts);
      from = _mm512_add_epi8(from, place_in_lane);
      __m512i joined = join_lanes(
          _mm512_maskz_permutexvar_epi8(_mm512_cmple_epu8_mask(from, end), from, septets));
      if (has_long) {
        from = _mm512_add_epi8(from, eight);
        const __m512i high = join_lanes(
            _mm512_maskz_permutexvar_epi8(_mm512_cmple_epu8_mask(from, end), from, septets));
        joined |= reinterpret_cast<__m512i>(reinterpret_cast<__v8du>(high) << 56);
      }
      _mm512_mask_storeu_epi64(out + i, static_cast<__mmask8>(values >> i), joined);
    }
    out += count;
    run.remove_prefix(kBlock - _lzcnt_u64(finals));
  }
  return out;
}

#endif

}  // namespace

size_t count_varints(Bytes run) {
  if (!run.empty() && (run.back() & 0x80)) throw kCutShort;
  size_t count = 0;
  // Sums that fit a byte let the compiler count a whole vector at once.
  for (; run.size() >= kBlock; run.remove_prefix(kBlock)) {
    uint8_t finals = 0;
    for (size_t i = 0; i < kBlock; ++i) finals += static_cast<int8_t>(run[i]) >= 0;
    count += finals;
  }
  for (; run.size() >= 8; run.remove_prefix(8)) {
    count += ((~load(run.data()) & kContinuationBits) >> 7) * 0x0101010101010101 >> 56;
  }
  for (const char byte : run) count += static_cast<int8_t>(byte) >= 0;
  return count;
}

int64_t* decode_varints(Bytes run, int64_t* out) {
#if defined(__x86_64__)
  static const bool has_avx512 = __builtin_cpu_supports("avx512vbmi") &&
                                 __builtin_cpu_supports("avx512vbmi2") &&
                                 __builtin_cpu_supports("avx512bw");
  if (has_avx512 && cpu::extensions_allowed()) return decode_varints_avx512(run, out);
#endif
#ifdef VECTOR_CODE
  if (cpu::has_vectors()) return decode_with_vectors(run, out);
#endif
  return decode_blocks<continued_bytes>(run, out);
}

}  // namespace feedline::examples
