// Finds and makes the frames of records in memory.
//
// A TFRecord frame is: u64 length | u32 checksum of the length | data | u32 checksum of the data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace feedline::records {

constexpr size_t kHeaderBytes = 12;
constexpr size_t kFrameBytes = 16;

// The length that a header at the start of `data` states, if it is whole and its checksum holds.
std::optional<uint64_t> stated_length(std::string_view data);

// Whether `frame` is exactly one record with both checksums right.
bool is_intact(std::string_view frame);

// Given where the next frame starts as the last of `bounds`, appends the end of each intact frame
// until one is not, is longer than `max_length`, or `bounds` describes `max_records`.
void split_frames(std::string_view data, uint64_t max_length, size_t max_records,
                  std::vector<int64_t>& bounds);

// As split_frames, but reads only the headers, so the last frame may end past `data`.
void hop_frames(std::string_view data, uint64_t max_length, std::vector<int64_t>& bounds);

// The first position of a header whose checksum holds.
std::optional<size_t> find_header(std::string_view data);

// Writes record.size() + kFrameBytes bytes and returns their end.
char* write_frame(std::string_view record, char* out);

// As split_frames, for lines that end in a line feed.
void split_lines(std::string_view data, uint64_t max_length, size_t max_records,
                 std::vector<int64_t>& bounds);

// A line without its line feed and the carriage returns just before it.
std::string_view without_line_end(std::string_view line);

}  // namespace feedline::records
