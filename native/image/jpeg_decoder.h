// A decoder for the JPEGs that datasets are made of: 8 bits, progressive or in one sequential scan,
// and grey or YCbCr at 4:4:4, 4:2:2 or 4:2:0. It gives the pixels of libjpeg-turbo's fast integer
// DCT with fancy upsampling. It declines all else, damage included, and leaves that to
// libjpeg-turbo.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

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

struct Jpeg {
  struct Scan {
    struct Part {
      size_t component;
      std::string_view dc_table, ac_table;  // Sixteen counts, then the symbols.
    };

    size_t count = 0;
    Part parts[3];
    int first = 0, last = 0, low_bit = 0;  // If progressive: which coefficients, down to which bit.
    bool refines = false;
    size_t restart_interval = 0;
    // To the marker after it if progressive, and otherwise to the end of the file.
    std::string_view coded;
  };

  size_t mcus_across() const { return (width - 1) / (8 * across) + 1; }
  size_t mcus_down() const { return (height - 1) / (8 * down) + 1; }

  size_t height = 0, width = 0;
  size_t components = 0;
  size_t across = 1, down = 1;       // Luma blocks in one minimum coded unit (MCU).
  std::string_view quantization[3];  // 64 bytes, in zigzag order.
  bool is_progressive = false;
  std::vector<Scan> scans;
};

std::optional<Jpeg> read_usual_jpeg(std::string_view file);

bool can_decode_jpeg();

// Decodes the window of `out`'s size whose corner is (top, left), to 1 or 3 channels. Returns
// false, with `out` in any state, if it declines the file or the processor lacks vectors.
bool decode_jpeg(const Jpeg& jpeg, size_t top, size_t left, const Picture<uint8_t>& out);

}  // namespace feedline::image
