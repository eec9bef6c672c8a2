#include "records/local_reads.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <tuple>
#include <utility>

#include "records/framing.h"

namespace feedline::records {
namespace {

constexpr size_t kMaxSpareBytes = 4 << 20;
constexpr size_t kCachedBytes = 256 << 10;
constexpr size_t kMaxReadBytes = 1 << 30;  // macOS refuses reads of 2 GiB.

class OpenFile {
 public:
  explicit OpenFile(const KnownFile& file)
      : is_own_(file.descriptor < 0),
        descriptor_(is_own_ ? open(file.path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                            : file.descriptor) {
    struct stat status;
    if (descriptor_ < 0) return;
    // A descriptor that was kept would not show that another file has taken the name.
    if ((is_own_ ? fstat(descriptor_, &status) : stat(file.path.c_str(), &status)) != 0) return;
#if defined(__APPLE__)
    const timespec modified = status.st_mtimespec;
#else
    const timespec modified = status.st_mtim;
#endif
    unchanged_ = status.st_size == file.size && (!file.inode || status.st_ino == file.inode) &&
                 modified.tv_sec * int64_t{1'000'000'000} + modified.tv_nsec == file.modified_ns;
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() {
    if (is_own_ && descriptor_ >= 0) close(descriptor_);
  }

  size_t read(char* out, size_t size, int64_t offset) const {
    return unchanged_ ? read_fully(descriptor_, out, size, offset) : 0;
  }

 private:
  bool is_own_;
  int descriptor_;
  bool unchanged_ = false;
};

bool is_inside(const Span& span, const std::vector<KnownFile>& files) {
  return span.file < files.size() && 0 <= span.start && span.start < span.end &&
         span.end <= files[span.file].size;
}

}  // namespace

Scratch::Memory& Scratch::spare() {
  thread_local Memory memory;
  return memory;
}

Scratch::Scratch() : memory_(std::exchange(spare(), {})) {}

Scratch::~Scratch() {
  if (memory_.capacity <= kMaxSpareBytes) spare() = std::move(memory_);
}

char* Scratch::reserve(size_t size, size_t keep) {
  if (size > memory_.capacity) {
    const size_t capacity = size + std::min(size / 4, kMaxSpareBytes / 8);
    Memory larger{std::unique_ptr<char[]>(new char[capacity]), capacity};
    std::copy_n(data(), keep, larger.bytes.get());
    memory_ = std::move(larger);
  }
  return memory_.bytes.get();
}

size_t read_fully(int descriptor, char* out, size_t size, int64_t offset) {
  size_t done = 0;
  while (done < size) {
    const ssize_t count =
        pread(descriptor, out + done, std::min(size - done, kMaxReadBytes), offset + done);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) break;
    done += count;
  }
  return done;
}

std::vector<int64_t> read_frames(const KnownFile& file, int64_t offset, size_t size,
                                 uint64_t max_length, Scratch& scratch) {
  std::vector<int64_t> bounds{0};
  if (offset < 0 || offset >= file.size) return bounds;
  const size_t left = file.size - offset;
  const OpenFile open_file(file);
  size = std::min(size, left);
  size = open_file.read(scratch.reserve(size), size, offset);
  split_frames({scratch.data(), size}, max_length, SIZE_MAX, bounds);

  // Finish the frame that the read cut through, so that no byte is read twice.
  const size_t at = bounds.back();
  const auto length = stated_length({scratch.data() + at, size - at});
  if (!length || *length > max_length || *length > left) return bounds;
  const size_t end = at + *length + kFrameBytes;
  if (end <= size || end > left) return bounds;
  size += open_file.read(scratch.reserve(end, size) + size, end - size, offset + size);
  split_frames({scratch.data(), size}, max_length, SIZE_MAX, bounds);
  return bounds;
}

std::vector<int64_t> read_whole_frames(const KnownFile& file, int64_t offset, size_t size,
                                       uint64_t max_length, char* out) {
  std::vector<int64_t> bounds{0};
  const OpenFile open_file(file);
  // Each piece is checked while it is still in the cache.
  for (size_t done = 0, got = 1; done < size && got > 0; done += got) {
    got = open_file.read(out + done, std::min(size - done, kCachedBytes), offset + done);
    split_frames({out, done + got}, max_length, SIZE_MAX, bounds);
  }
  return bounds;
}

size_t span_bytes(const std::vector<KnownFile>& files, const std::vector<Span>& spans) {
  size_t total = 0;
  for (const Span& span : spans) {
    if (!is_inside(span, files)) continue;
    if (__builtin_add_overflow(total, span.end - span.start, &total) || total > SIZE_MAX / 2) {
      throw std::bad_alloc();
    }
  }
  return total;
}

std::vector<std::string_view> read_spans(const std::vector<KnownFile>& files,
                                         const std::vector<Span>& spans, bool check_frames,
                                         char* out) {
  struct Request : Span {
    size_t place;
  };
  std::vector<Request> requests;
  requests.reserve(spans.size());
  for (size_t place = 0; place < spans.size(); ++place) {
    if (is_inside(spans[place], files)) requests.push_back({spans[place], place});
  }
  std::sort(requests.begin(), requests.end(), [](const Request& a, const Request& b) {
    return std::tie(a.file, a.start) < std::tie(b.file, b.start);
  });

  std::vector<std::string_view> views(spans.size());
  std::optional<OpenFile> open_file;
  for (size_t first = 0, last; first < requests.size(); first = last) {
    const Request& head = requests[first];
    if (first == 0 || requests[first - 1].file != head.file) open_file.emplace(files[head.file]);
    // Spans that touch are read together.
    int64_t end = head.end;
    for (last = first + 1; last < requests.size(); ++last) {
      if (requests[last].file != head.file || requests[last].start > end) break;
      end = std::max(end, requests[last].end);
    }
    const int64_t read_end = head.start + open_file->read(out, end - head.start, head.start);
    for (size_t i = first; i < last; ++i) {
      const Request& request = requests[i];
      const std::string_view view(out + (request.start - head.start), request.end - request.start);
      if (request.end <= read_end && (!check_frames || is_intact(view))) {
        views[request.place] = view;
      }
    }
    out += end - head.start;
  }
  return views;
}

}  // namespace feedline::records
