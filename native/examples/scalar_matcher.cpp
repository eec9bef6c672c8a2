#include "examples/scalar_matcher.h"

#include "cpu/portable.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace feedline::examples {
namespace {

// An entry whose number is all zero, with room for a pattern to reach past either end.
class BlankEntry {
 public:
  BlankEntry(Bytes key, Kind kind, size_t run_size) {
    const size_t prefix_size = kBeforeKey + key.size() + kAfterKey;
    write_scalar_prefix(bits_ + kMargin, key, kind, run_size);
    std::memset(fixed_ + kMargin, 0xff, prefix_size);
    if (kind == Kind::kFloat) return;
    std::memset(bits_ + kMargin + prefix_size, 0x80, run_size - 1);
    std::memset(fixed_ + kMargin + prefix_size, 0x80, run_size);
  }

  // Frees the bits that differ from one size to another: the entry's size, and all after the key.
  void fit_any_size(size_t key_size) {
    fixed_[kMargin + 1] = 0;
    std::memset(fixed_ + kMargin + kBeforeKey + key_size, 0, kAfterKey + kMaxVarintBytes);
  }

  Pattern up_to(size_t end) const {
    Pattern pattern;
    std::memcpy(pattern.bits, bits_ + kMargin + end - Pattern::kSize, Pattern::kSize);
    std::memcpy(pattern.fixed, fixed_ + kMargin + end - Pattern::kSize, Pattern::kSize);
    return pattern;
  }

 private:
  static constexpr size_t kMargin = Pattern::kSize;
  static constexpr size_t kRoom = kMargin + kBeforeKey + kShortKey + kAfterKey + kMaxVarintBytes;

  char bits_[kRoom] = {}, fixed_[kRoom] = {};
};

// Tabular records spend nearly all their time here.
template <typename Bits>
const char* decode_with(const char* at, const char* end, const Scalar*& next, size_t index) {
  const Scalar* scalar = next;
  for (const char* const last_start = end - ScalarMatcher::kLeastSize; at <= last_start; ++scalar) {
    const size_t size = size_t{2} + static_cast<uint8_t>(at[1]);
    if (size > static_cast<size_t>(end - at)) break;
    if (!scalar->matcher.decode<Bits>(at, size, scalar->numbers, index)) break;
    at += size;
  }
  next = scalar;
  return at;
}

#if defined(__x86_64__)

#define FEEDLINE_AVX2_BMI2 __attribute__((target("avx2,bmi2")))

struct Avx2Bits {
  // AMD's processors before Zen 3 have PEXT, but take hundreds of cycles for it.
  static bool are_quick() {
    __builtin_cpu_init();
    const bool is_old = __builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h");
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
           (__builtin_cpu_is("intel") || (__builtin_cpu_is("amd") && !is_old));
  }

  FEEDLINE_AVX2_BMI2 static bool fit(const Pattern& pattern, const char* at) {
    const auto* vectors = reinterpret_cast<const __m256i*>(&pattern);
    const __m256i found = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(at));
    return _mm256_testz_si256(found ^ vectors[0], vectors[1]);
  }

  FEEDLINE_AVX2_BMI2 static uint64_t join(uint64_t word, uint64_t fixed) {
    return _pext_u64(word, ~fixed);
  }
};

const bool kHasQuickAvx2 = Avx2Bits::are_quick();

FEEDLINE_AVX2_BMI2 __attribute__((flatten)) const char* decode_with_avx2(const char* at,
                                                                         const char* end,
                                                                         const Scalar*& next,
                                                                         size_t index) {
  return decode_with<Avx2Bits>(at, end, next, index);
}

#endif

}  // namespace

ScalarMatcher::ScalarMatcher(Bytes key, Kind kind, std::vector<Pattern>& storage) {
  if (key.empty() || key.size() > kShortKey) return;
  const size_t least_run = kind == Kind::kFloat ? sizeof(float) : 1;
  least_size_ = kBeforeKey + key.size() + kAfterKey + least_run;
  sizes_ = kind == Kind::kFloat ? 1 : kMaxVarintBytes;
  for (size_t extra = 0; extra < sizes_; ++extra) {
    storage.push_back(BlankEntry(key, kind, least_run + extra).up_to(least_size_ + extra));
  }
  BlankEntry entry(key, kind, least_run);
  entry.fit_any_size(key.size());
  for (size_t end = Pattern::kSize; end < least_size_ + sizes_ - 1; end += Pattern::kSize) {
    storage.push_back(entry.up_to(end));
  }
  patterns_ = storage.data();
}

const char* decode_in_order(const char* at, const char* end, const Scalar*& next, size_t index) {
#if defined(__x86_64__)
  if (kHasQuickAvx2 && cpu::extensions_allowed()) return decode_with_avx2(at, end, next, index);
#endif
  return decode_with<PortableBits>(at, end, next, index);
}

}  // namespace feedline::examples
