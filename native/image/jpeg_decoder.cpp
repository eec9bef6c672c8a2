#include "image/jpeg_decoder.h"

#include <algorithm>
#include <utility>

#include "cpu/vectors.h"
#include "image/jpeg_huffman.h"
#include "image/jpeg_pixels.h"
#include "image/jpeg_progressive.h"

namespace feedline::image {

#ifdef VECTOR_CODE
namespace {

// The last two MCU rows of one component: upsampling looks one sample up and down.
// The chroma of a grey file stays neutral.
class Plane {
 public:
  Plane() = default;
  Plane(size_t rows, size_t width)
      : stride(width + 2 * kPixelStep), mask_(2 * rows - 1), samples_(2 * rows * stride, 128) {}

  uint8_t* row(size_t y) { return &samples_[(y & mask_) * stride + kPixelStep]; }

  size_t stride = 0;

 private:
  size_t mask_ = 0;
  std::vector<uint8_t> samples_;
};

struct Tables {
  HuffmanTable dc[3], ac[3];
};

// The blocks of a sequential file, read as they are asked for.
class SequentialBlocks {
 public:
  explicit SequentialBlocks(const Jpeg& jpeg)
      : jpeg_(jpeg),
        scan_(jpeg.scans[0]),
        mcus_(jpeg.mcus_across() * jpeg.mcus_down()),
        interval_size_(scan_.restart_interval ? scan_.restart_interval : mcus_),
        left_in_interval_(interval_size_),
        coded_(scan_.coded, 0xD9) {}

  bool start() {
    if (coded_.intervals() != (mcus_ - 1) / interval_size_ + 1) return false;
    bits_ = BitReader(coded_.begin(0));
    static thread_local const auto tables = std::make_unique<Tables>();
    for (size_t c = 0; c < jpeg_.components; ++c) {
      const auto& own = scan_.parts[c];
      const bool repeats = c == 2 && own.ac_table == scan_.parts[1].ac_table &&
                           own.dc_table == scan_.parts[1].dc_table;
      const size_t slot = c - repeats;
      for (size_t n = c ? 1 : jpeg_.across * jpeg_.down; n > 0; --n) {
        codings_[mcu_blocks_++] = {&tables->dc[slot], &tables->ac[slot], &dc_[c]};
      }
      if (!tables->dc[slot].load(own.dc_table, HuffmanTable::kDc)) return false;
      if (!tables->ac[slot].load(own.ac_table, HuffmanTable::kSequentialAc)) return false;
    }
    return true;
  }

  // Those of one or two MCUs, which the caller sets to zero again. Null if damaged.
  BlockPair* next(size_t count) {
    for (size_t mcu = 0; mcu < count; ++mcu, --left_in_interval_) {
      if (left_in_interval_ == 0) {
        if (!is_at_end()) return nullptr;
        bits_ = BitReader(coded_.begin(++interval_));
        left_in_interval_ = interval_size_;
        std::fill_n(dc_, 3, 0);
      }
      if (!read_mcu(bits_, codings_, mcu_blocks_, blocks_, mcu)) return nullptr;
      if (bits_.bits_before(coded_.end(interval_)) < 0) return nullptr;
    }
    return blocks_;
  }

  bool is_at_end() const { return bits_.bits_before(coded_.end(interval_)) < 8; }

 private:
  const Jpeg& jpeg_;
  const Jpeg::Scan& scan_;
  const size_t mcus_, interval_size_;
  size_t interval_ = 0, left_in_interval_;
  const CodedBytes coded_;
  BitReader bits_{nullptr};
  BlockCoding codings_[6];
  size_t mcu_blocks_ = 0;
  uint16_t dc_[3] = {};
  BlockPair blocks_[6] = {};
};

class Decoder {
 public:
  Decoder(const Jpeg& jpeg, size_t top, size_t left, const Picture<uint8_t>& out)
      : jpeg_(jpeg),
        out_(out),
        top_(top),
        left_(left),
        planes_in_use_(out.channels == 1 ? 1 : jpeg.components),
        mcus_across_(jpeg.mcus_across()),
        mcus_down_(jpeg.mcus_down()) {
    for (size_t c = 0; c < out.channels; ++c) {
      if (c < planes_in_use_) multipliers_[c] = Multipliers(jpeg.quantization[c]);
      planes_[c] = Plane(c ? 8 : 8 * jpeg.down, (mcus_across_ + 1) * (c ? 8 : 8 * jpeg.across));
    }
  }

  bool run() {
    const size_t bottom = top_ + out_.height;
    // The last line of an MCU row waits for the chroma below it.
    const size_t rows = std::min(mcus_down_, bottom / (8 * jpeg_.down) + 1);
    if (jpeg_.is_progressive) {
      std::vector<BlockPair> pairs = read_progressive_scans(jpeg_, rows);
      const size_t step = jpeg_.across * jpeg_.down + jpeg_.components - 1;
      BlockPair* next = pairs.data();
      return !pairs.empty() &&
             write_rows(rows, [&](size_t) { return std::exchange(next, next + step); });
    }
    SequentialBlocks blocks(jpeg_);
    return blocks.start() && write_rows(rows, [&](size_t count) { return blocks.next(count); }) &&
           (bottom < jpeg_.height || blocks.is_at_end());
  }

 private:
  template <typename NextBlocks>
  bool write_rows(size_t rows, NextBlocks next_blocks) {
    const size_t mcu_height = 8 * jpeg_.down, mcu_width = 8 * jpeg_.across;
    // Upsampling reaches two pixels beyond the window.
    const size_t right = left_ + out_.width + 2, bottom = top_ + out_.height;
    for (size_t row = 0, y = top_; row < rows; ++row) {
      const size_t row_end = (row + 1) * mcu_height;
      for (size_t column = 0; column < mcus_across_; column += 2) {
        BlockPair* blocks = next_blocks(std::min<size_t>(2, mcus_across_ - column));
        if (!blocks) return false;
        const bool seen = row_end + 2 > top_ && (column + 2) * mcu_width + 2 > left_ &&
                          column * mcu_width < right;
        transform_mcus(blocks, row, column, seen ? planes_in_use_ : 0);
      }
      if (jpeg_.across == 2) repeat_chroma_edges(row);
      const size_t ready = row + 1 == rows ? bottom : row_end - 1;
      for (; y < ready; ++y) write_line(y);
    }
    return true;
  }

  // Turns the two MCUs just read into samples, for the first `planes` components.
  void transform_mcus(BlockPair* blocks, size_t row, size_t column, size_t planes) {
    for (size_t c = 0; c < jpeg_.components; ++c) {
      const size_t height = c ? 8 : 8 * jpeg_.down, width = c ? 8 : 8 * jpeg_.across;
      for (size_t y = 0; y < height; y += 8) {
        for (size_t x = 0; x < width; x += 8, ++blocks) {
          if (c >= planes) {
            *blocks = {};
            continue;
          }
          uint8_t* first = planes_[c].row(row * height + y) + column * width + x;
          inverse_dct(*blocks, multipliers_[c], first, first + width, planes_[c].stride);
        }
      }
    }
  }

  void repeat_chroma_edges(size_t row) {
    const size_t width = (jpeg_.width + 1) / 2;
    for (size_t c = 1; c < planes_in_use_; ++c) {
      for (size_t y = 8 * row; y < 8 * row + 8; ++y) {
        uint8_t* samples = planes_[c].row(y);
        samples[-1] = samples[0];
        samples[width] = samples[width - 1];
      }
    }
  }

  void write_line(size_t y) {
    const uint8_t* luma = planes_[0].row(y);
    uint8_t* line = out_.row(y - top_);
    if (out_.channels == 1) {
      std::memcpy(line, luma + left_, out_.width);
    } else if (out_.width >= kPixelStep) {
      ycbcr_to_rgb(luma, chroma_rows(y), left_, out_.width, line);
    } else {
      uint8_t step[3 * kPixelStep];
      ycbcr_to_rgb(luma, chroma_rows(y), left_, kPixelStep, step);
      std::memcpy(line, step, out_.row_size());
    }
  }

  ChromaRows chroma_rows(size_t y) {
    size_t near = y, far = y;
    if (jpeg_.down == 2) {
      near = y / 2;
      far = y % 2 ? std::min(near + 1, (jpeg_.height - 1) / 2) : near - (near > 0);
    }
    Plane &cb = planes_[1], &cr = planes_[2];
    return {jpeg_.across, jpeg_.down, {cb.row(near), cr.row(near)}, {cb.row(far), cr.row(far)}};
  }

  const Jpeg& jpeg_;
  const Picture<uint8_t>& out_;
  const size_t top_, left_, planes_in_use_, mcus_across_, mcus_down_;
  Multipliers multipliers_[3];
  Plane planes_[3];
};

}  // namespace

bool can_decode_jpeg() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("bmi2")) return false;
#endif
  return cpu::has_vectors();
}

bool decode_jpeg(const Jpeg& jpeg, size_t top, size_t left, const Picture<uint8_t>& out) {
  const auto fits = [](size_t start, size_t size, size_t whole) {
    return size > 0 && start < whole && size <= whole - start;
  };
  return can_decode_jpeg() && (out.channels == 1 || out.channels == 3) &&
         fits(top, out.height, jpeg.height) && fits(left, out.width, jpeg.width) &&
         Decoder(jpeg, top, left, out).run();
}
#else
bool can_decode_jpeg() { return false; }
bool decode_jpeg(const Jpeg&, size_t, size_t, const Picture<uint8_t>&) { return false; }
#endif

}  // namespace feedline::image
