// Gathers Python values for the writer, and turns its output into bytes objects.
#include <algorithm>
#include <forward_list>
#include <vector>

#include "examples/bind.h"
#include "examples/writer.h"

namespace feedline::examples {
namespace {

// Reads a list of (key, kind, values, splits, kindless) and keeps alive what it points into.
class Sources {
 public:
  // Without splits, the values are divided evenly into `rows`.
  Sources(const nb::list& columns, size_t rows) : all(columns.size()), lone_(columns.size()) {
    for (size_t i = 0; i < all.size(); ++i) {
      const nb::tuple column = held_.emplace_back(nb::tuple(columns[i]));
      if (column.size() != 5) throw nb::value_error("a column has five parts");
      Source& source = all[i];
      source.key = view(column[0]);
      source.kind = static_cast<Kind>(nb::cast<uint8_t>(column[1]));
      if (source.kind > Kind::kInt64) throw nb::value_error("unknown kind");
      divide(source, read_values(source, column[2], lone_[i]), column[3], rows);
      if (!column[4].is_none()) {
        source.kindless = borrowed_.emplace_front(column[4], PyBUF_C_CONTIGUOUS).view();
        if (source.kindless.size() != source.rows) throw nb::value_error("a mask has a wrong size");
      }
    }
  }

  std::vector<Source> all;
  size_t bytes = 0;

 private:
  // Returns how many values there are. A Python number is stored in `lone`.
  size_t read_values(Source& source, nb::handle values, int64_t& lone) {
    if (source.kind == Kind::kNone) return 0;
    if (source.kind == Kind::kBytes && PyDict_CheckExact(values.ptr())) {
      return read_joined_strings(source, values["text"], values["bounds"]);
    }
    if (source.kind == Kind::kBytes) {
      for (const nb::handle string : held_.emplace_back(values)) {
        bytes += source.strings.emplace_back(view(string)).size() + 2;
      }
      return source.strings.size();
    }
    if (PyLong_CheckExact(values.ptr()) || PyFloat_CheckExact(values.ptr())) {
      if (source.kind == Kind::kInt64) {
        lone = nb::cast<int64_t>(values);
      } else {
        const auto narrow = static_cast<float>(nb::cast<double>(values));
        std::memcpy(&lone, &narrow, sizeof narrow);
      }
      source.numbers = reinterpret_cast<const char*>(&lone);
      return 1;
    }
    const Bytes memory = borrowed_.emplace_front(values, PyBUF_C_CONTIGUOUS).view();
    source.numbers = memory.data();
    bytes += memory.size();
    return memory.size() / number_size(source.kind);
  }

  size_t read_joined_strings(Source& source, nb::object text, nb::object bounds) {
    const Bytes joined = borrowed_.emplace_front(text).view();
    const auto places = nb::cast<Int64s>(bounds, false);
    source.strings.reserve(places.size());
    for (size_t i = 1; i < places.size(); ++i) {
      const size_t start = places(i - 1), end = places(i);
      require(start <= end && end <= joined.size(), "a string lies outside the text");
      bytes += source.strings.emplace_back(joined.substr(start, end - start)).size() + 2;
    }
    return source.strings.size();
  }

  static void divide(Source& source, size_t total, nb::handle splits, size_t rows) {
    if (splits.is_none()) {
      source.rows = rows;
      source.width = rows ? total / rows : 0;
      if (source.width * rows != total) throw nb::value_error("the values do not fill the rows");
      return;
    }
    // A copy, so that what is checked here cannot change later.
    const Buffer borrowed(splits, PyBUF_C_CONTIGUOUS);
    std::vector<int64_t>& copy = source.splits;
    copy.resize(borrowed.size() / 8);
    if (!copy.empty()) std::memcpy(copy.data(), borrowed->buf, 8 * copy.size());
    if (copy.empty() || copy.front() != 0 || copy.back() != static_cast<int64_t>(total) ||
        !std::is_sorted(copy.begin(), copy.end())) {
      throw nb::value_error("row splits must ascend from 0 to the number of values");
    }
    source.rows = copy.size() - 1;
  }

  std::vector<int64_t> lone_;
  std::vector<nb::tuple> held_;
  std::forward_list<Buffer> borrowed_;
};

void expect_rows(const Sources& sources, size_t rows) {
  for (const Source& source : sources.all) {
    if (source.rows != rows) throw nb::value_error("the columns differ in length");
  }
}

// Joins pieces into one bytes object.
nb::object join(std::initializer_list<Bytes> pieces) {
  size_t size = 0;
  for (const Bytes piece : pieces) size += piece.size();
  nb::object joined = blank_bytes(size);
  char* at = data_of(joined);
  for (const Bytes piece : pieces) at = std::copy(piece.begin(), piece.end(), at);
  return joined;
}

nb::list write_examples(const nb::list& columns, size_t count) {
  constexpr size_t kBlockBytes = 512 * 1024;  // Stays in cache until it is copied out.
  const Sources sources(columns, count);
  expect_rows(sources, count);
  nb::list records;
  Writer writer(sources.all);
  Output block, header;
  std::vector<size_t> ends;
  for (size_t row = 0; row < count;) {
    block.clear();
    ends.clear();
    {
      const ReleaseIfLong release(sources.bytes);
      for (; row < count && block.size() < kBlockBytes; ++row) {
        writer.write_features(row, block);
        ends.push_back(block.size());
      }
    }
    size_t start = 0;
    for (const size_t end : ends) {
      header.clear();
      header.append_header(kFeaturesField, end - start);
      records.append(join({header.bytes(), block.bytes().substr(start, end - start)}));
      start = end;
    }
  }
  return records;
}

nb::object write_sequence_example(const nb::list& context_columns, const nb::list& list_columns) {
  const Sources context(context_columns, 1), lists(list_columns, 0);
  expect_rows(context, 1);
  Output features, feature_lists, features_header, lists_header;
  {
    const ReleaseIfLong release(context.bytes + lists.bytes);
    Writer writer(context.all);
    writer.write_features(0, features);
    for (const Source& source : lists.all) writer.write_feature_list(source, feature_lists);
    features_header.append_header(kFeaturesField, features.size());
    lists_header.append_header(kFeatureListsField, feature_lists.size());
  }
  return join(
      {features_header.bytes(), features.bytes(), lists_header.bytes(), feature_lists.bytes()});
}

nb::object write_feature(const nb::tuple& column) {
  nb::list columns;
  columns.append(column);
  const Sources sources(columns, 1);
  expect_rows(sources, 1);
  Output entry;
  Writer(sources.all).write_features(0, entry);
  Joined joined;
  return bytes_of(Entry(Reader(entry.bytes()).field().payload, joined).value);
}

}  // namespace

void bind_writer(nb::module_& module) {
  module.def("write_examples", write_examples);
  module.def("write_sequence_example", write_sequence_example);
  module.def("write_feature", write_feature);
}

}  // namespace feedline::examples
