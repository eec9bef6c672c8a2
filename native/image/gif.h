// The pixels of one frame of a GIF.
#pragma once

#include <string_view>

#include "image/picture.h"

namespace feedline::image {

// `data` starts with the frame's code size, and `palette` holds up to 256 RGB colours. Fills the
// RGB picture and returns the bytes that the frame takes, or returns zero if it is not sound.
size_t decode_gif_frame(std::string_view data, std::string_view palette, bool is_interlaced,
                        const Picture<uint8_t>& out);

}  // namespace feedline::image
