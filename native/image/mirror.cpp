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

void mirror(const Picture<const uint8_t>& in, bool is_mirrored, const Picture<uint8_t>& out) {
  const size_t size = in.channels;
  const auto reverse = size == 1    ? mirror_row<1>
                       : size == 3  ? mirror_row<3>
                       : size == 4  ? mirror_row<4>
                       : size == 6  ? mirror_row<6>
                       : size == 12 ? mirror_row<12>
                                    : mirror_row<0>;
  for (size_t y = 0; y < in.height; ++y) {
    if (is_mirrored) {
      reverse(in.row(y), in.width, size, out.row(y));
    } else {
      std::memcpy(out.row(y), in.row(y), in.row_size());
    }
  }
}

}  // namespace feedline::image
