#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "image/png.h"

namespace feedline::image {
namespace {

// The pixels at (top + i * row_step, left + j * column_step).
struct Pass {
  size_t top, left, row_step, column_step;
  size_t height = 0, width = 0, row_bytes = 0;
};

std::vector<Pass> passes_of(const PngHeader& header) {
  static const std::vector<Pass> kWhole = {{0, 0, 1, 1}};
  static const std::vector<Pass> kAdam7 = {{0, 0, 8, 8}, {0, 4, 8, 8}, {4, 0, 8, 4}, {0, 2, 4, 4},
                                           {2, 0, 4, 2}, {0, 1, 2, 2}, {1, 0, 2, 1}};
  std::vector<Pass> passes;
  for (Pass pass : header.interlaced ? kAdam7 : kWhole) {
    if (pass.top >= header.height || pass.left >= header.width) continue;
    pass.height = (header.height - pass.top - 1) / pass.row_step + 1;
    pass.width = (header.width - pass.left - 1) / pass.column_step + 1;
    pass.row_bytes = (pass.width * header.samples * header.bit_depth + 7) / 8;
    passes.push_back(pass);
  }
  return passes;
}

// Colour to grey as libpng does it: in linear light if the file states a gamma.
class GreyMixer {
 public:
  GreyMixer() = default;

  GreyMixer(const PngHeader& header, int output_bits) : wide_(header.bit_depth == 16) {
    if (std::abs(header.gamma - 1) <= 0.05 && std::abs(1 / header.gamma - 1) <= 0.05) return;
    // On the way from 16 bits to 8, libpng's tables look at the top 11.
    shift_ = wide_ && output_bits == 8 ? 5 : 0;
    const auto reciprocal = [](double value) { return std::round(1e5 / value) * 1e-5; };
    to_linear_ = power_table(reciprocal(header.gamma));
    from_linear_ = power_table(reciprocal(reciprocal(header.gamma)));
  }

  unsigned operator()(unsigned red, unsigned green, unsigned blue) const {
    if (red == green && red == blue) return shift_ ? nearest_level(red >> shift_) * 257 : red;
    if (to_linear_.empty()) return mix(red, green, blue, wide_);
    const auto linear = [&](unsigned value) { return to_linear_[value >> shift_]; };
    return from_linear_[mix(linear(red), linear(green), linear(blue), true) >> shift_];
  }

 private:
  static unsigned mix(unsigned red, unsigned green, unsigned blue, bool round) {
    return (9797 * red + 19234 * green + 3737 * blue + (round ? 16384 : 0)) >> 15;
  }

  static unsigned nearest_level(unsigned top_bits) {
    const unsigned level = top_bits * 255 / 2047;
    return level + (top_bits > ((level * 257 + 128) * 2047 + 32768) / 65535);
  }

  std::vector<uint16_t> power_table(double exponent) const {
    const unsigned top = wide_ ? 65535 : 255, last = top >> shift_;
    std::vector<uint16_t> table(last + 1);
    for (unsigned i = 0; i <= last; ++i) {
      table[i] = std::floor(top * std::pow(double(i) / last, exponent) + 0.5);
    }
    return table;
  }

  bool wide_ = false;
  int shift_ = 0;
  std::vector<uint16_t> to_linear_, from_linear_;
};

// Turns unfiltered rows into the channels and sample size that were asked for.
template <typename Sample>
class RowConverter {
 public:
  RowConverter(const PngHeader& header, int channels) : header_(header), channels_(channels) {
    if (header.channels() >= 3 && channels < 3) grey_ = GreyMixer(header, 8 * sizeof(Sample));
  }

  void operator()(const uint8_t* row, size_t width, size_t column_step, Sample* out) const {
    if (!header_.indexed && header_.samples == channels_ && column_step == 1 &&
        header_.bit_depth >= 8) {
      return copy(row, width * channels_, out);
    }
    for (size_t x = 0; x < width; ++x, out += column_step * channels_) {
      const auto [red, green, blue, alpha] = header_.indexed ? look_up(row, x) : read(row, x);
      if (channels_ < 3) {
        out[0] = scaled(grey_(red, green, blue));
      } else {
        out[0] = scaled(red), out[1] = scaled(green), out[2] = scaled(blue);
      }
      if (channels_ % 2 == 0) out[channels_ - 1] = scaled(alpha);
    }
  }

 private:
  using Rgba = std::array<unsigned, 4>;

  Sample scaled(unsigned value) const {
    if (header_.bit_depth == 16) return sizeof(Sample) == 1 ? value >> 8 : value;
    return sizeof(Sample) == 1 ? value : value * 257;
  }

  void copy(const uint8_t* row, size_t count, Sample* __restrict out) const {
    if (header_.bit_depth == 16) {
      for (size_t i = 0; i < count; ++i) out[i] = scaled(row[2 * i] << 8 | row[2 * i + 1]);
    } else {
      for (size_t i = 0; i < count; ++i) out[i] = scaled(row[i]);
    }
  }

  unsigned sample(const uint8_t* row, size_t i) const {
    const int depth = header_.bit_depth;
    if (depth == 8) return row[i];
    if (depth == 16) return row[2 * i] << 8 | row[2 * i + 1];
    return row[i * depth / 8] >> (8 - depth - i * depth % 8) & ((1 << depth) - 1);
  }

  Rgba look_up(const uint8_t* row, size_t x) const {
    const unsigned index = sample(row, x);
    const std::string_view palette = header_.palette, alphas = header_.transparency;
    if (3 * index + 3 > palette.size()) return {0, 0, 0, 255};
    return {uint8_t(palette[3 * index]), uint8_t(palette[3 * index + 1]),
            uint8_t(palette[3 * index + 2]), index < alphas.size() ? uint8_t(alphas[index]) : 255u};
  }

  Rgba read(const uint8_t* row, size_t x) const {
    const int samples = header_.samples, colors = samples < 3 ? 1 : 3;
    const unsigned stored_max = (1u << header_.bit_depth) - 1, opaque = std::max(stored_max, 255u);
    const auto* key = reinterpret_cast<const uint8_t*>(header_.transparency.data());
    bool matches_key = !header_.transparency.empty();
    Rgba pixel;
    for (int c = 0; c < 3; ++c) {
      const int stored = colors == 1 ? 0 : c;
      const unsigned value = sample(row, x * samples + stored);
      matches_key =
          matches_key && value == ((key[2 * stored] << 8 | key[2 * stored + 1]) & stored_max);
      pixel[c] = stored_max < 255 ? value * (255 / stored_max) : value;
    }
    pixel[3] = samples > colors ? sample(row, x * samples + colors) : matches_key ? 0 : opaque;
    return pixel;
  }

  const PngHeader header_;
  const int channels_;
  GreyMixer grey_;
};

}  // namespace

size_t png_scanline_bytes(const PngHeader& header) {
  if (header.height * header.width >> 56) throw std::invalid_argument("it is too large");
  size_t total = 0;
  for (const Pass& pass : passes_of(header)) total += pass.height * (1 + pass.row_bytes);
  return total;
}

template <typename Sample>
void decode_png_scanlines(const PngHeader& header, std::string_view scanlines, int channels,
                          Sample* out) {
  if (scanlines.size() < png_scanline_bytes(header)) {
    throw std::invalid_argument("it holds fewer pixels than its header states");
  }
  const RowConverter<Sample> convert(header, channels);
  const size_t pixel_bytes = (header.samples * header.bit_depth + 7) / 8;
  const auto* in = reinterpret_cast<const uint8_t*>(scanlines.data());
  for (const Pass& pass : passes_of(header)) {
    std::vector<uint8_t> row(pass.row_bytes), above(pass.row_bytes);
    for (size_t i = 0; i < pass.height; ++i, in += 1 + pass.row_bytes) {
      unfilter_row(in[0], in + 1, above.data(), pass.row_bytes, pixel_bytes, row.data());
      const size_t first_pixel = (pass.top + i * pass.row_step) * header.width + pass.left;
      convert(row.data(), pass.width, pass.column_step, out + first_pixel * channels);
      row.swap(above);
    }
  }
}

template void decode_png_scanlines(const PngHeader&, std::string_view, int, uint8_t*);
template void decode_png_scanlines(const PngHeader&, std::string_view, int, uint16_t*);

}  // namespace feedline::image
