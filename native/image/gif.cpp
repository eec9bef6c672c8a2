#include "image/gif.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>

#include "words.h"

namespace feedline::image {
namespace {

constexpr size_t kMostCodes = 4096, kCodesAtOnce = 256, kSlack = 16;

// Joins the blocks of up to 255 bytes. Returns where they end, or zero if they are cut short.
size_t join_blocks(std::string_view data, std::string& stream) {
  stream.reserve(data.size() + kSlack);
  for (size_t at = 1; at < data.size();) {
    const size_t size = uint8_t(data[at++]);
    if (!size) return at;
    stream.append(data.substr(at, size));
    at += size;
  }
  return 0;
}

// Bytes that were written before, which is what a code stands for.
struct Run {
  uint32_t start, size;
};

void copy_runs(const Run* runs, size_t count, uint8_t* table, uint8_t* to) {
  for (const Run* run = runs; run < runs + count; ++run) {
    const uint8_t* from = table + run->start;
    const size_t size = run->size;
    if (size <= kSlack && from + size <= to) {
      std::memmove(to, from, kSlack);
    } else {
      std::memcpy(to, from, size - 1);
      to[size - 1] = from[size - 1];  // It may be the first byte of this very copy.
    }
    to += size;
  }
}

// `table` has room for the 256 single bytes, then for `count` indices, and then slack. Codes are
// read some way ahead of the copying, since their loads would wait for its stores.
bool expand_codes(const char* stream, size_t bits, size_t least_width, uint8_t* table,
                  size_t count) {
  const size_t clear = size_t(1) << least_width, end = 256 + count;
  Run runs[kMostCodes + 1], found[kCodesAtOnce];
  for (uint32_t code = 0; code < 256; ++code) table[code] = code, runs[code] = {code, 1};
  size_t known = clear + 2, width = least_width + 1, bit = 0;
  for (size_t written = 256; written < end;) {
    uint8_t* const to = table + written;
    size_t waiting = 0;
    while (waiting < kCodesAtOnce && written < end) {
      if (bit + width > bits) return false;
      const size_t code = load<uint32_t>(stream + bit / 8) >> bit % 8 & ((1u << width) - 1);
      bit += width;
      if (code == clear) {
        known = clear + 2, width = least_width + 1;
        continue;
      }
      if (code >= known || code == clear + 1) return false;
      found[waiting++] = runs[code];
      // Each code defines the next as its own bytes and the one that will follow them.
      const uint32_t size = runs[code].size;
      runs[known] = {uint32_t(written), size + 1};
      written += size;
      if (known == size_t(1) << width) {
        known < kMostCodes ? ++width : --known;
      }
      ++known;
    }
    if (written > end) found[waiting - 1].size -= written - end;
    copy_runs(found, waiting, table, to);
  }
  return true;
}

}  // namespace

size_t decode_gif_frame(std::string_view data, std::string_view palette, bool is_interlaced,
                        const Picture<uint8_t>& out) {
  const size_t count = out.height * out.width, colours = palette.size() / 3;
  std::string stream;
  const size_t frame_size = join_blocks(data, stream), bits = 8 * stream.size();
  if (!frame_size || data[0] < 2 || data[0] > 8 || count > INT32_MAX || colours > 256) return 0;
  stream.append(sizeof(uint32_t), 0);
  const std::unique_ptr<uint8_t[]> table(new uint8_t[256 + count + kSlack]);
  if (!expand_codes(stream.data(), bits, data[0], table.get(), count)) return 0;

  const uint8_t* indices = table.get() + 256;
  uint8_t largest = 0;
  for (size_t i = 0; i < count; ++i) largest = std::max(largest, indices[i]);
  if (largest >= colours) return 0;
  uint32_t words[256] = {};
  for (size_t i = 0; i < colours; ++i) std::memcpy(words + i, palette.data() + 3 * i, 3);
  const auto fill_rows = [&](size_t first, size_t step) {
    for (size_t y = first, last = out.width - 1; y < out.height; y += step, indices += out.width) {
      uint8_t* row = out.row(y);
      for (size_t x = 0; x < last; ++x) store(row + 3 * x, words[indices[x]]);
      std::memcpy(row + 3 * last, words + indices[last], 3);
    }
  };
  if (is_interlaced) {
    fill_rows(0, 8), fill_rows(4, 8), fill_rows(2, 4), fill_rows(1, 2);
  } else {
    fill_rows(0, 1);
  }
  return frame_size;
}

}  // namespace feedline::image
