// Finds the records with a string that starts like a certain kind of file, and does not end so.
#include <algorithm>

#include "examples/bind.h"
#include "examples/contents.h"

namespace feedline::examples {
namespace {

struct FileKind {
  Bytes start, end;
};

// Much quicker than a search by the first byte, which is common among numbers.
bool holds(Bytes data, Bytes part) {
  constexpr size_t kStep = 128;
  size_t at = 0;
  const char first = part[0], second = part[1], third = part[2];
  for (; at + kStep + 2 <= data.size(); at += kStep) {
    const char* const bytes = data.data() + at;
    uint8_t is_near = 0;
    for (size_t i = 0; i < kStep; ++i) {
      is_near |= (bytes[i] == first) & (bytes[i + 1] == second) & (bytes[i + 2] == third);
    }
    if (is_near && data.substr(at, kStep + part.size()).find(part) != data.npos) return true;
  }
  return data.find(part, at) != data.npos;
}

bool is_unfinished(Bytes string, const std::vector<FileKind>& kinds) {
  return std::any_of(kinds.begin(), kinds.end(), [&](const FileKind& kind) {
    return string.substr(0, kind.start.size()) == kind.start &&
           string.substr(string.size() - std::min(string.size(), kind.end.size())) != kind.end;
  });
}

bool has_unfinished(Bytes record, const std::vector<FileKind>& kinds) try {
  if (is_unfinished(record, kinds)) return true;
  // A long record most likely has few features for its size, and so is quicker to walk.
  const auto is_held = [&](const FileKind& kind) { return holds(record, kind.start); };
  if (record.size() < 32768 && std::none_of(kinds.begin(), kinds.end(), is_held)) return false;
  bool found = false;
  Joined joined;
  for_each_entry(record, joined, [&](const Entry& entry, bool is_list) {
    for_each_feature(entry, is_list, [&](const Feature& feature) {
      if (feature.kind != Kind::kBytes) return;
      feature.for_each_run([&](Bytes string) { found |= is_unfinished(string, kinds); });
    });
  });
  return found;
} catch (const Malformed&) {
  return false;
}

nb::list with_unfinished_files(nb::handle sequence, nb::tuple starts_and_ends) {
  std::vector<FileKind> kinds;
  for (const nb::handle each : starts_and_ends) {
    const auto pair = nb::cast<nb::tuple>(each);
    require(pair.size() == 2 && view(pair[0]).size() >= 3, "a start has three bytes or more");
    kinds.push_back({view(pair[0]), view(pair[1])});
  }
  const Records records(sequence);
  std::vector<size_t> places;
  {
    const ReleaseIf release(records.views.size() > 64);
    for (size_t i = 0; i < records.views.size(); ++i) {
      if (has_unfinished(records.views[i], kinds)) places.push_back(i);
    }
  }
  nb::list found;
  for (const size_t place : places) found.append(place);
  return found;
}

}  // namespace

void bind_unfinished(nb::module_& module) {
  module.def("with_unfinished_files", with_unfinished_files);
}

}  // namespace feedline::examples
