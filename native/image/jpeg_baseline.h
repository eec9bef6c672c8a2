// A decoder for the JPEGs that datasets are made of: sequential, 8 bits, in one scan, and grey or
// YCbCr at 4:4:4, 4:2:2 or 4:2:0. It gives the pixels of libjpeg-turbo's fast integer DCT with
// fancy upsampling. It declines all else, damage included, and leaves that to libjpeg-turbo.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "image/picture.h"

namespace feedline::image {

// The place in a block's rows of each coefficient, in the order in which files list them.
inline constexpr std::array<uint8_t, 64> kZigzag = [] {
  std::array<uint8_t, 64> order{};
  int count = 0;
  for (int diagonal = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
      if (row < 8 && column < 8) order[count++] = 8 * row + column;
    }
  }
  return order;
}();

struct BaselineJpeg {
  struct Component {
    std::string_view dc_table, ac_table;  // Sixteen counts, then the symbols.
    std::string_view quantization;        // 64 bytes, in zigzag order.
  };

  size_t height = 0, width = 0;
  size_t components = 0;
  size_t across = 1, down = 1;  // Luma blocks in one minimum coded unit (MCU).
  size_t restart_interval = 0;
  Component component[3];
  std::string_view scan;  // The file from its coded pixels on.
};

std::optional<BaselineJpeg> read_baseline_jpeg(std::string_view file);

bool can_decode_baseline_jpeg();

// Decodes the window of `out`'s size whose corner is (top, left), to 1 or 3 channels. Returns
// false, with `out` in any state, if it declines the file or the processor lacks vectors.
bool decode_baseline_jpeg(const BaselineJpeg& jpeg, size_t top, size_t left,
                          const Picture<uint8_t>& out);

}  // namespace feedline::image
