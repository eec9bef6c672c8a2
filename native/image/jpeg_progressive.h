// The scans of a progressive JPEG (ITU-T T.81, annex G), gathered into whole blocks.
#pragma once

#include <vector>

#include "image/jpeg_huffman.h"

namespace feedline::image {

// The blocks of the first `mcu_rows` rows: for each two MCUs of a row, a pair for each of their
// blocks. Empty if the file is damaged. On x86-64 it needs BMI2.
std::vector<BlockPair> read_progressive_scans(const Jpeg& jpeg, size_t mcu_rows);

}  // namespace feedline::image
