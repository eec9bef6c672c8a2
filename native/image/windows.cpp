#include <algorithm>
#include <cstring>
#include <type_traits>

#include "image/resize.h"

namespace feedline::image {
namespace {

// With its size known when compiling, a pixel takes a move or two and not a call.
template <typename Column>
void copy_pixels(const uint8_t* in, size_t count, size_t size, Column column, uint8_t* out) {
  const auto copy = [=](auto known) {
    for (size_t x = 0; x < count; ++x) std::memcpy(out + x * known, in + column(x) * known, known);
  };
  if (size == 1) return copy(std::integral_constant<size_t, 1>());
  if (size == 3) return copy(std::integral_constant<size_t, 3>());
  if (size == 4) return copy(std::integral_constant<size_t, 4>());
  if (size == 6) return copy(std::integral_constant<size_t, 6>());
  if (size == 12) return copy(std::integral_constant<size_t, 12>());
  copy(size);
}

}  // namespace

void pick_pixels(const Picture<const uint8_t>& in, const int64_t* rows, const int64_t* columns,
                 const Picture<uint8_t>& out) {
  const auto column = [=](size_t x) { return columns[x]; };
  for (size_t y = 0; y < out.height; ++y) {
    copy_pixels(in.row(rows[y]), out.width, in.channels, column, out.row(y));
  }
}

void copy_window(const Picture<const uint8_t>& in, int64_t top, int64_t left, bool is_mirrored,
                 const Picture<uint8_t>& out) {
  const size_t size = in.channels;
  const int64_t width = out.width, height = in.height;
  // A corner further away gives the same zeros, and could overflow.
  top = std::clamp(top, -int64_t(out.height), height);
  left = std::clamp(left, -width, int64_t(in.width));
  const int64_t first = std::max<int64_t>(left, 0);
  const int64_t count = std::min<int64_t>(left + width, in.width) - first;
  const int64_t start = is_mirrored ? width - count - (first - left) : first - left;
  for (int64_t y = top; y < top + int64_t(out.height); ++y) {
    uint8_t* row = out.row(y - top);
    const bool is_inside = y >= 0 && y < height && count > 0;
    if (!is_inside || count < width) std::memset(row, 0, out.row_size());
    if (!is_inside) continue;
    if (is_mirrored) {
      const auto column = [=](size_t x) { return count - 1 - x; };
      copy_pixels(in.row(y) + first * size, count, size, column, row + start * size);
    } else {
      std::memcpy(row + start * size, in.row(y) + first * size, count * size);
    }
  }
}

}  // namespace feedline::image
