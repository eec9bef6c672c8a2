#include <algorithm>
#include <cstring>

#include "image/resize.h"

namespace feedline::image {
namespace {

// With its size known when compiling, a pixel takes a move or two and not a call.
template <size_t Size>
void mirror_row(const uint8_t* in, size_t width, size_t any_size, uint8_t* out) {
  const size_t size = Size ? Size : any_size;
  for (size_t x = 0; x < width; ++x) std::memcpy(out + x * size, in + (width - 1 - x) * size, size);
}

}  // namespace

void copy_window(const Picture<const uint8_t>& in, int64_t top, int64_t left, bool is_mirrored,
                 const Picture<uint8_t>& out) {
  const size_t size = in.channels;
  const auto reverse = size == 1    ? mirror_row<1>
                       : size == 3  ? mirror_row<3>
                       : size == 4  ? mirror_row<4>
                       : size == 6  ? mirror_row<6>
                       : size == 12 ? mirror_row<12>
                                    : mirror_row<0>;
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
      reverse(in.row(y) + first * size, count, size, row + start * size);
    } else {
      std::memcpy(row + start * size, in.row(y) + first * size, count * size);
    }
  }
}

}  // namespace feedline::image
