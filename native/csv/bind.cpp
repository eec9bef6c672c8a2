
#include "csv/bind.h"

#include <cstring>
#include <utility>

#include "csv/fields.h"
#include "strings/texts.h"

namespace feedline::csv {
namespace {

constexpr size_t kReleaseBytes = 16 << 10;
constexpr size_t kItemBytes[kTypeCount] = {4, 8, 4, 8, sizeof(PyObject*)};

std::string_view text_of(nb::handle bytes) {
  if (is_bytes(bytes)) return view_of(bytes);
  nb::raise_type_error("A CSV record is bytes, not %s", nb::inst_name(bytes).c_str());
}

nb::tuple split(nb::handle data, uint8_t delimiter, bool quotes, bool is_last, bool skip_empty,
                size_t max_rows) {
  const Buffer buffer(data);
  const std::string_view text = buffer.view();
  Rows found;
  {
    const ReleaseIf release(text.size() >= 8 * kReleaseBytes && max_rows > 2);
    found = split_rows(text, {static_cast<char>(delimiter), quotes}, is_last, skip_empty, max_rows);
  }
  nb::list rows, misquoted;
  std::vector<int64_t> bounds{0}, lines;
  for (const Row& row : found.rows) {
    if (row.misquoted) misquoted.append(lines.size());
    rows.append(bytes_of(row.text));
    bounds.push_back(row.end);
    lines.push_back(row.line);
  }
  lines.push_back(found.lines);
  const auto packed = [](const auto& values) { return nb::bytes(&values[0], 8 * values.size()); };
  return nb::make_tuple(rows, packed(bounds), packed(lines), misquoted);
}

nb::list split_cells(nb::bytes row, uint8_t delimiter, bool quotes) {
  const std::string_view text = view_of(row);
  nb::list cells;
  for (size_t at = 0; at <= text.size();) {
    const size_t end = cell_at(text, at, {static_cast<char>(delimiter), quotes}).end;
    cells.append(bytes_of(text.substr(at, end - at)));
    at = end + 1;
  }
  return cells;
}

struct TextColumn {
  std::string text, quoted;
  std::vector<int64_t> bounds{0};
};

// Returns whether the row has one cell for each column.
bool add_row(std::string_view row, Dialect dialect, std::vector<TextColumn>& columns) {
  size_t at = 0;
  for (TextColumn& column : columns) {
    if (at > row.size()) return false;
    const Cell cell = cell_at(row, at, dialect);
    if (cell.is_escaped) {
      append_unescaped(cell.text, column.text);
    } else {
      column.text += cell.flaw ? row.substr(at, cell.end - at) : cell.text;
    }
    column.bounds.push_back(column.text.size());
    column.quoted += static_cast<char>(cell.is_quoted);
    at = cell.end + 1;
  }
  return at > row.size();
}

nb::object split_columns(nb::tuple rows, uint8_t delimiter, bool quotes, size_t width) {
  std::vector<std::string_view> texts;
  for (nb::handle row : rows) texts.push_back(text_of(row));
  std::vector<TextColumn> columns(width);
  size_t done = 0;
  {
    const ReleaseIf release(texts.size() > 2);
    const Dialect dialect{static_cast<char>(delimiter), quotes};
    while (done < texts.size() && add_row(texts[done], dialect, columns)) ++done;
  }
  if (done < texts.size()) return nb::int_(done);
  nb::list result;
  for (const TextColumn& column : columns) {
    result.append(nb::make_tuple(nb::bytes(column.bounds.data(), 8 * column.bounds.size()),
                                 bytes_of(column.text), bytes_of(column.quoted)));
  }
  return result;
}

class Parser {
 public:
  Parser(nb::list columns, uint8_t delimiter, bool quotes, nb::bytes missing, size_t width,
         bool ignores_rest)
      : layout_{{static_cast<char>(delimiter), quotes},
                std::string(text_of(missing)),
                {},
                width,
                ignores_rest} {
    size_t least_field = 0;
    for (nb::handle column : columns) {
      const auto field = nb::cast<size_t>(column[0]), type = nb::cast<size_t>(column[1]);
      std::optional<std::string> fallback;
      if (!column[2].is_none()) fallback = text_of(column[2]);
      if (field < least_field || field >= width || type >= kTypeCount ||
          (fallback && type != kText && fallback->size() != kItemBytes[type])) {
        throw std::invalid_argument("bad CSV column");
      }
      least_field = field + 1;
      layout_.columns.push_back({field, static_cast<Type>(type), slots_[type]++, fallback});
    }
  }

  // A tuple of bytes cannot change, so it can be read without the GIL.
  nb::object parse(nb::tuple records, nb::list matrices) const {
    const size_t count = records.size();
    size_t work = 0;
    for (nb::handle record : records) work += text_of(record).size();
    Output output{{}, count, {}};
    std::optional<Buffer> buffers[kTypeCount];
    for (size_t type = 0; type < kTypeCount; ++type) {
      if (!slots_[type] || (type == kText && matrices[type].is_none())) continue;
      auto& buffer =
          buffers[type].emplace(matrices[type], PyBUF_WRITABLE | PyBUF_FORMAT | PyBUF_ND);
      if (buffer.size() != slots_[type] * count * kItemBytes[type] ||
          (std::strcmp(buffer->format, "O") == 0) != (type == kText)) {
        throw std::invalid_argument("bad output matrix");
      }
      output.matrices[type] = buffer->buf;
    }
    auto** objects = static_cast<PyObject**>(output.matrices[kText]);
    std::vector<std::string_view> texts(slots_[kText] * count);
    output.matrices[kText] = texts.data();
    std::optional<Refusal> refusal;
    std::vector<strings::Texts> packed;
    size_t index = 0;
    {
      const ReleaseIf release(work >= kReleaseBytes);
      for (; index < count && !refusal; ++index) {
        refusal =
            parse_row(layout_, view_of(NB_TUPLE_GET_ITEM(records.ptr(), index)), index, output);
      }
      for (size_t slot = 0; !objects && !refusal && slot < slots_[kText]; ++slot) {
        strings::Texts& column = packed.emplace_back(count, work / layout_.width);
        for (size_t row = 0; row < count; ++row) column.add(texts[slot * count + row]);
      }
    }
    if (refusal) {
      return nb::make_tuple(refusal->reason, index - 1, refusal->field, bytes_of(refusal->text));
    }
    for (strings::Texts& column : packed) matrices.append(std::move(column));
    for (size_t i = 0; objects && i < texts.size(); ++i) {
      nb::steal(std::exchange(objects[i], bytes_of(texts[i]).release().ptr()));
    }
    return nb::none();
  }

 private:
  Layout layout_;
  std::array<size_t, kTypeCount> slots_{};
};

Submodule submodule("csv", [](nb::module_& module) {
  module.def("split_rows", split);
  module.def("split_cells", split_cells);
  module.def("split_columns", split_columns);
  bind_shapes(module);
  nb::class_<Parser>(module, "Parser")
      .def(nb::init<nb::list, uint8_t, bool, nb::bytes, size_t, bool>())
      .def("parse", &Parser::parse);
});

}  // namespace
}  // namespace feedline::csv
