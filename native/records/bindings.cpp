#include <nanobind/stl/optional.h>

#include "memory/lent.h"
#include "records/bytes_list.h"
#include "records/crc32c.h"
#include "records/framing.h"
#include "records/local_reads.h"
#include "records/packed.h"

namespace feedline::records {
namespace {

nb::bytes offset_bytes(std::vector<int64_t>& values, int64_t base = 0) {
  for (int64_t& value : values) value += base;
  return nb::bytes(values.data(), values.size() * sizeof(int64_t));
}

std::string_view payload(std::string_view frame) {
  return frame.substr(kHeaderBytes, frame.size() - kFrameBytes);
}

template <auto unwrap>
nb::tuple block(const char* data, std::vector<int64_t>& bounds, int64_t base) {
  nb::object records = bytes_list(bounds.size() - 1, [&](size_t i) {
    return unwrap({data + bounds[i], static_cast<size_t>(bounds[i + 1] - bounds[i])});
  });
  return nb::make_tuple(records, offset_bytes(bounds, base));
}

template <auto split, auto unwrap>
nb::tuple split_block(nb::handle data, int64_t base, uint64_t max_length, size_t max_records) {
  const Buffer buffer(data);
  std::vector<int64_t> bounds{0};
  {
    ReleaseIf release(buffer.size() >= kReleaseBytes && max_records > 1);
    split(buffer.view(), max_length, max_records, bounds);
  }
  return block<unwrap>(buffer.view().data(), bounds, base);
}

KnownFile known_file(nb::handle fields) {
  return {std::string(view_of(nb::cast<nb::bytes>(fields[0]))), nb::cast<int64_t>(fields[1]),
          nb::cast<int64_t>(fields[2]), nb::cast<uint64_t>(fields[3]), nb::cast<int>(fields[4])};
}

nb::tuple read_block(nb::handle file, int64_t offset, size_t size, uint64_t max_length) {
  const KnownFile known = known_file(file);
  Scratch scratch;
  std::vector<int64_t> bounds;
  {
    GilRelease release;
    bounds = read_frames(known, offset, size, max_length, scratch);
  }
  return block<payload>(scratch.data(), bounds, offset);
}

nb::tuple read_packed(nb::handle file, int64_t offset, size_t size, uint64_t max_length) {
  const KnownFile known = known_file(file);
  const size_t left = 0 <= offset && offset < known.size ? known.size - offset : 0;
  size = std::min({size, left, kMostPackedBlockBytes});
  const memory::Lent block = memory::lend_about(size);
  std::vector<int64_t> bounds;
  {
    GilRelease release;
    bounds = read_whole_frames(known, offset, size, max_length, block.data);
  }
  PackedRecords records;
  records.entries.reserve(bounds.size() - 1);
  for (size_t i = 0; i + 1 < bounds.size(); ++i) {
    const auto length = static_cast<uint32_t>(bounds[i + 1] - bounds[i] - kFrameBytes);
    records.entries.push_back({block.owner, block.data + bounds[i] + kHeaderBytes, length});
  }
  return nb::make_tuple(std::move(records), offset_bytes(bounds, offset));
}

struct Wanted {
  std::vector<KnownFile> files;
  std::vector<Span> spans;

  Wanted(nb::sequence known, Int64s file_numbers, Int64s starts, Int64s ends)
      : spans(file_numbers.size()) {
    if (starts.size() != spans.size() || ends.size() != spans.size()) {
      throw std::invalid_argument("file numbers, starts and ends differ in length");
    }
    for (nb::handle file : known) files.push_back(known_file(file));
    for (size_t i = 0; i < spans.size(); ++i) {
      spans[i] = {static_cast<size_t>(file_numbers(i)), starts(i), ends(i)};
    }
  }

  size_t bytes() const { return span_bytes(files, spans); }

  std::vector<std::string_view> read(bool frames, char* out) const {
    GilRelease release;
    return read_spans(files, spans, frames, out);
  }
};

nb::object gather_packed(nb::sequence files, Int64s file_numbers, Int64s starts, Int64s ends) {
  const Wanted wanted(files, file_numbers, starts, ends);
  const size_t size = wanted.bytes();
  if (size == 0 || size > kMostPackedBlockBytes) return nb::none();
  const memory::Lent block = memory::lend_about(size);
  PackedRecords records;
  records.entries.reserve(wanted.spans.size());
  for (const std::string_view frame : wanted.read(true, block.data)) {
    if (frame.empty()) return nb::none();
    const std::string_view record = payload(frame);
    records.entries.push_back({block.owner, record.data(), static_cast<uint32_t>(record.size())});
  }
  return nb::cast(std::move(records));
}

nb::tuple gather(nb::sequence files, Int64s file_numbers, Int64s starts, Int64s ends, bool frames) {
  const Wanted wanted(files, file_numbers, starts, ends);
  Scratch scratch;
  const std::vector<std::string_view> views = wanted.read(frames, scratch.reserve(wanted.bytes()));
  nb::list failed;
  nb::object records = bytes_list(views.size(), [&](size_t i) {
    if (!views[i].empty()) return frames ? payload(views[i]) : views[i];
    failed.append(i);
    return std::string_view("");
  });
  return nb::make_tuple(records, failed);
}

nb::bytes read_int64_pairs(int descriptor, Int64s positions) {
  std::vector<int64_t> pairs(2 * positions.size());
  bool whole = true;
  {
    GilRelease release;
    for (size_t i = 0; whole && i < positions.size(); ++i) {
      whole = positions(i) >= 0 && positions(i) < INT64_MAX / 16 &&
              read_fully(descriptor, reinterpret_cast<char*>(&pairs[2 * i]), 16,
                         8 * positions(i)) == 16;
    }
  }
  if (!whole) {
    PyErr_SetString(PyExc_OSError, "could not read record offsets back from a temporary file");
    throw nb::python_error();
  }
  return offset_bytes(pairs);
}

nb::tuple frame(nb::list records, size_t first, size_t max_bytes, uint64_t max_length) {
  // The references keep the records alive if another thread edits the list meanwhile.
  std::vector<nb::object> held;
  size_t total = 0;
  for (size_t i = first; i < records.size() && total < max_bytes; ++i) {
    nb::object record = records[i];
    if (!is_bytes(record) || view_of(record).size() > max_length) break;
    total += view_of(record).size() + kFrameBytes;
    held.push_back(std::move(record));
  }
  nb::object frames = blank_bytes(total);
  {
    ReleaseIf release(total >= kReleaseBytes);
    char* out = data_of(frames);
    for (const nb::object& record : held) out = write_frame(view_of(record), out);
  }
  return nb::make_tuple(frames, held.size());
}

Submodule submodule("records", [](nb::module_& module) {
  module.def("crc32c", [](nb::handle data) {
    const Buffer buffer(data);
    ReleaseIf release(buffer.size() >= kReleaseBytes);
    return crc32c(buffer.view().data(), buffer.size());
  });
  module.def("stated_length", [](nb::handle data) { return stated_length(Buffer(data).view()); });
  module.def("find_header", [](nb::handle data) {
    const Buffer buffer(data);
    ReleaseIf release(buffer.size() >= kReleaseBytes);
    return find_header(buffer.view());
  });
  module.def("hop_frames", [](nb::handle data, int64_t base, uint64_t max_length) {
    const Buffer buffer(data);
    std::vector<int64_t> bounds{0};
    {
      ReleaseIf release(buffer.size() >= kReleaseBytes);
      hop_frames(buffer.view(), max_length, bounds);
    }
    return offset_bytes(bounds, base);
  });
  module.def("split_frames", split_block<split_frames, payload>);
  module.def("split_lines", split_block<split_lines, without_line_end>);
  module.def("read_frames", read_block);
  bind_packed_records(module);
  module.def("read_packed", read_packed);
  module.def("read_spans", gather);
  module.def("read_packed_spans", gather_packed);
  module.def("read_int64_pairs", read_int64_pairs);
  module.def("frame", frame);
});

}  // namespace
}  // namespace feedline::records
