// CRC-32C (Castagnoli), the checksum of TFRecord files.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline::records {

// Uses the processor's CRC instructions where it has them.
uint32_t crc32c(const char* data, size_t size);

}  // namespace feedline::records
