// Reads of local files that are too many or too hot to make one by one from Python.
//
// These return what is intact and do not say what is wrong with the rest, nor why a file could not
// be read: the caller's slower path finds that out.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::records {

// A file as it was first seen. One that no longer matches is not read.
struct KnownFile {
  std::string path;
  int64_t size;
  int64_t modified_ns;
  uint64_t inode;  // Zero matches any.
  int descriptor;  // The caller's, who keeps it open. If negative, the path is opened.
};

// Uninitialised memory that a thread reuses from call to call, so that it stays mapped and cached.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  // Makes room for `size` bytes, keeping the first `keep`.
  char* reserve(size_t size, size_t keep = 0);
  const char* data() const { return memory_.bytes.get(); }

 private:
  struct Memory {
    std::unique_ptr<char[]> bytes;
    size_t capacity = 0;
  };
  static Memory& spare();
  Memory memory_;
};

// Reads the intact frames that start in the `size` bytes at `offset`. Returns their bounds in
// `scratch`, from 0.
std::vector<int64_t> read_frames(const KnownFile& file, int64_t offset, size_t size,
                                 uint64_t max_length, Scratch& scratch);

// The same for the frames that also end there, read into `out`, which has room for `size` bytes.
std::vector<int64_t> read_whole_frames(const KnownFile& file, int64_t offset, size_t size,
                                       uint64_t max_length, char* out);

struct Span {
  size_t file;
  int64_t start;
  int64_t end;
};

// The room that `read_spans` needs.
size_t span_bytes(const std::vector<KnownFile>& files, const std::vector<Span>& spans);

// Reads each span into `out`. One that cannot be read gives an empty view, as does one that is not
// an intact frame when `check_frames` is set.
std::vector<std::string_view> read_spans(const std::vector<KnownFile>& files,
                                         const std::vector<Span>& spans, bool check_frames,
                                         char* out);

// Reads up to `size` bytes and returns how many came before the end of the file or an error.
size_t read_fully(int descriptor, char* out, size_t size, int64_t offset);

}  // namespace feedline::records
