// The second pass of parsing: makes arrays of the sizes that the scan found, and fills them.
#include <algorithm>
#include <numeric>
#include <vector>

#include "examples/bind.h"
#include "examples/scan.h"
#include "prefetch.h"
#include "records/packed.h"

namespace feedline::examples {
namespace {

nb::handle refused_type;

// How a column appears in the result.
struct Layout {
  nb::object name;
  nb::tuple shape;  // Of a fixed column, or of each item of any other.
  bool sparse;
};

nb::tuple prepend(size_t size, const nb::tuple& shape) {
  const size_t rank = shape.size();
  nb::object longer = own(PyTuple_New(rank + 1));
  NB_TUPLE_SET_ITEM(longer.ptr(), 0, nb::int_(size).release().ptr());
  for (size_t i = 0; i < rank; ++i) {
    NB_TUPLE_SET_ITEM(longer.ptr(), i + 1, Py_NewRef(NB_TUPLE_GET_ITEM(shape.ptr(), i)));
  }
  return nb::steal<nb::tuple>(longer.release());
}

void put(nb::handle dict, nb::handle key, nb::handle value) {
  if (PyDict_SetItem(dict.ptr(), key.ptr(), value.ptr())) throw nb::python_error();
}

// Hands out the arrays of a scan's lists at once, and fills in their numbers later, in one go.
class Filler {
 public:
  Filler(const Plan& plan, const Scan& scan) : plan_(plan), scan_(scan) {}

  // The values of `count` rows from `first`, which must be as many as `array` holds.
  nb::object values(Array array, size_t column, size_t first, size_t count, size_t total) {
    if (plan_.columns()[column].kind == Kind::kBytes) {
      array.fill_strings(scan_.rows(column).features.data() + first, count);
    } else {
      jobs_.push_back({Job::kValues, column, first, count, array.data});
      numbers_ += total;
    }
    return std::move(array.object);
  }

  // Each value's place in its row, after its row's number if `batched`.
  nb::object indices(size_t column, size_t first, size_t count, size_t total, bool batched) {
    Array array(Kind::kInt64, nb::make_tuple(total, batched ? 2 : 1));
    jobs_.push_back(
        {batched ? Job::kRowsAndPlaces : Job::kPlaces, column, first, count, array.data});
    numbers_ += total;
    return std::move(array.object);
  }

  void fill() const {
    const ReleaseIfLong release(numbers_);
    for (size_t i = 0; i < jobs_.size(); ++i) {
      if (i + 2 < jobs_.size()) prefetch(jobs_[i + 2]);
      run(jobs_[i]);
    }
  }

 private:
  struct Job {
    enum { kValues, kPlaces, kRowsAndPlaces } what;
    size_t column, first, count;
    void* out;
  };

  // The record has left the cache since the scan, and its new array has never been there.
  void prefetch(const Job& job) const {
    if (job.what != Job::kValues || job.count != 1) return;
    const Feature& feature = scan_.rows(job.column).features[job.first];
    prefetch_to_read(feature.lists.data(), feature.lists.size());
    prefetch_to_write(static_cast<char*>(job.out), feature.count * number_size(feature.kind));
  }

  void run(const Job& job) const {
    const Rows& rows = scan_.rows(job.column);
    char* out = static_cast<char*>(job.out);
    int64_t* index = static_cast<int64_t*>(job.out);
    for (size_t row = job.first; row < job.first + job.count; ++row) {
      const Feature& feature = rows.features[row];
      const int64_t count = feature.count;
      if (job.what == Job::kPlaces) {
        std::iota(index, index + count, int64_t{0});
      } else if (job.what == Job::kRowsAndPlaces) {
        for (int64_t place = 0; place < count; ++place) {
          *index++ = row;
          *index++ = place;
        }
      } else {
        try {
          feature.decode_numbers(out);
        } catch (const Malformed& malformed) {
          throw Refusal::malformed(malformed, rows.record_of(row), job.column);
        }
        out += count * number_size(feature.kind);
      }
    }
  }

  const Plan& plan_;
  const Scan& scan_;
  std::vector<Job> jobs_;
  size_t numbers_ = 0;
};

std::vector<Column> read_columns(const nb::list& columns) {
  std::vector<Column> read;
  for (const nb::handle column : columns) {
    const auto kind = static_cast<Kind>(nb::cast<uint8_t>(column.attr("kind")));
    size_t width = 1;
    for (const nb::handle size : column.attr("shape")) {
      if (__builtin_mul_overflow(width, nb::cast<size_t>(size), &width)) width = 0;
    }
    read.push_back({std::string(view(column.attr("key"))), kind,
                    nb::cast<bool>(column.attr("in_steps")), nb::cast<bool>(column.attr("fixed")),
                    width, nb::cast<bool>(column.attr("required")),
                    std::string(view(column.attr("fallback")))});
  }
  return read;
}

class Parser {
 public:
  Parser(const nb::list& columns, nb::type_object sparse_type)
      : plan_(read_columns(columns)), sparse_type_(std::move(sparse_type)) {
    for (const nb::handle column : columns) {
      layouts_.push_back({column.attr("name"), nb::tuple(column.attr("shape")),
                          nb::cast<bool>(column.attr("sparse"))});
      blank_[layouts_.back().name] = nb::none();
    }
  }

  nb::object parse_batch(nb::handle sequence) const {
    const Records records(sequence);
    const size_t count = records.views.size();
    const nb::object result = own(PyDict_Copy(blank_.ptr()));
    Scan scan(plan_);
    for (size_t i = 0; i < layouts_.size(); ++i) {
      if (!plan_.is_scalar(i)) continue;
      const Array array(plan_.columns()[i].kind, prepend(count, layouts_[i].shape));
      scan.write_scalars_to(i, array.data);
      put(result, layouts_[i].name, array.object);
    }
    run(scan, records.views.data(), count);
    Filler filler(plan_, scan);
    for (size_t i = 0; i < layouts_.size(); ++i) {
      if (!plan_.is_scalar(i)) put(result, layouts_[i].name, batch_value(i, scan.rows(i), filler));
    }
    filler.fill();
    return result;
  }

  nb::list parse_each(nb::handle sequence) const {
    const Records records(sequence);
    std::vector<nb::object> elements(records.views.size());
    parse_into(elements.data(), records.views.data(), elements.size());
    nb::list result;
    for (const nb::object& element : elements) result.append(element);
    return result;
  }

  nb::object parse_one(nb::handle record) const {
    const Bytes bytes = view(record);
    nb::object element;
    parse_into(&element, &bytes, 1);
    return element;
  }

 private:
  void run(Scan& scan, const Bytes* records, size_t count) const {
    // The scan steps over long strings and float lists, but has to count integers.
    const size_t most_read = plan_.counts_integers() ? SIZE_MAX : 2048;
    size_t bytes = 0;
    for (size_t i = 0; i < count; ++i) bytes += std::min(records[i].size(), most_read);
    const ReleaseIfLong release(bytes);
    scan.run(records, count);
  }

  void parse_into(nb::object* elements, const Bytes* records, size_t count) const {
    const std::vector<Column>& columns = plan_.columns();
    if (plan_.reads_steps()) throw nb::type_error("feature lists are parsed in batches");
    // Scalars land in one array of each kind, column after column.
    std::optional<Array> scalars[4];
    size_t used[4] = {};
    Scan scan(plan_);
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!plan_.is_scalar(i)) continue;
      const Kind kind = columns[i].kind;
      const int k = static_cast<int>(kind);
      if (!scalars[k]) scalars[k].emplace(kind, plan_.scalar_count(kind) * count);
      scan.write_scalars_to(i, static_cast<char*>(scalars[k]->data) + used[k] * number_size(kind));
      used[k] += count;
    }
    run(scan, records, count);

    Filler filler(plan_, scan);
    for (size_t record = 0; record < count; ++record) {
      elements[record] = own(PyDict_Copy(blank_.ptr()));
      std::fill(used, used + 4, record);
      for (size_t i = 0; i < columns.size(); ++i) {
        nb::object value;
        if (plan_.is_scalar(i)) {
          const int k = static_cast<int>(columns[i].kind);
          value = scalar_value(i, *scalars[k], used[k]);
          used[k] += count;
        } else {
          value = element_value(i, scan.rows(i).features[record], record, filler);
        }
        put(elements[record], layouts_[i].name, value);
      }
    }
    filler.fill();
  }

  nb::object scalar_value(size_t column, const Array& scalars, size_t at) const {
    const nb::tuple& shape = layouts_[column].shape;
    if (shape.size() == 0) return own(PySequence_GetItem(scalars.object.ptr(), at));
    const Kind kind = plan_.columns()[column].kind;
    const Array array(kind, shape);
    const size_t size = number_size(kind);
    std::memcpy(array.data, static_cast<char*>(scalars.data) + at * size, size);
    return array.object;
  }

  nb::object element_value(size_t i, const Feature& feature, size_t record, Filler& filler) const {
    const Column& column = plan_.columns()[i];
    const Layout& layout = layouts_[i];
    const size_t count = feature.count;
    if (column.fixed) {
      if (column.kind != Kind::kBytes || layout.shape.size()) {
        return filler.values(Array(column.kind, layout.shape), i, record, 1, count);
      }
      nb::object string;
      feature.for_each_run([&](Bytes bytes) { string = bytes_of(bytes); });
      return string;
    }
    nb::object values = filler.values(items(i, count), i, record, 1, count);
    if (!layout.sparse) return values;
    const Array dense_shape(Kind::kInt64, 1);
    dense_shape.integers()[0] = count;
    return sparse(filler.indices(i, record, 1, count, false), values, dense_shape.object);
  }

  nb::object batch_value(size_t i, const Rows& rows, Filler& filler) const {
    const Column& column = plan_.columns()[i];
    const size_t count = rows.features.size();
    nb::object values = filler.values(items(i, rows.total), i, 0, count, rows.total);
    if (column.fixed) return column.in_steps ? nb::make_tuple(values, step_splits(rows)) : values;
    if (layouts_[i].sparse) {
      const Array dense_shape(Kind::kInt64, 2);
      size_t longest = 0;
      for (const Feature& feature : rows.features) longest = std::max(longest, feature.count);
      dense_shape.integers()[0] = count;
      dense_shape.integers()[1] = longest;
      return sparse(filler.indices(i, 0, count, rows.total, true), values, dense_shape.object);
    }
    const Array splits(Kind::kInt64, count + 1);
    int64_t* split = splits.integers();
    *split = 0;
    for (const Feature& feature : rows.features) {
      split[1] = split[0] + (column.width == 1 ? feature.count : feature.count / column.width);
      ++split;
    }
    if (column.in_steps) return nb::make_tuple(values, splits.object, step_splits(rows));
    return nb::make_tuple(values, splits.object);
  }

  // An array for `total` values, as items of the column's shape.
  Array items(size_t i, size_t total) const {
    const Column& column = plan_.columns()[i];
    if (layouts_[i].shape.size() == 0) return {column.kind, total};
    return {column.kind, prepend(total / column.width, layouts_[i].shape)};
  }

  static nb::object step_splits(const Rows& rows) {
    const Array array(Kind::kInt64, rows.step_splits.size());
    std::copy(rows.step_splits.begin(), rows.step_splits.end(), array.integers());
    return array.object;
  }

  // Sets the slots as the constructor would, which takes longer than parsing a short list.
  nb::object sparse(nb::handle indices, nb::handle values, nb::handle dense_shape) const {
    auto* type = reinterpret_cast<PyTypeObject*>(sparse_type_.ptr());
    nb::object tensor = own(PyType_GenericAlloc(type, 0));
    nb::setattr(tensor, sparse_slots_[0], indices);
    nb::setattr(tensor, sparse_slots_[1], values);
    nb::setattr(tensor, sparse_slots_[2], dense_shape);
    return tensor;
  }

  Plan plan_;
  std::vector<Layout> layouts_;
  nb::dict blank_;  // Copying a dict is quicker than growing one.
  nb::type_object sparse_type_;
  nb::object sparse_slots_[3] = {own(PyUnicode_InternFromString("indices")),
                                 own(PyUnicode_InternFromString("values")),
                                 own(PyUnicode_InternFromString("dense_shape"))};
};

// Turns a Refusal into the Python exception whose arguments are its fields.
template <auto method>
nb::object refusing(const Parser& parser, nb::handle records) try {
  return (parser.*method)(records);
} catch (const Refusal& refusal) {
  constexpr const char* kReasons[] = {"malformed", "missing", "mismatch"};
  const nb::tuple fields =
      nb::make_tuple(kReasons[refusal.reason], refusal.record, refusal.column, refusal.step,
                     static_cast<int>(refusal.kind), refusal.count, refusal.cause);
  PyErr_SetObject(refused_type.ptr(), fields.ptr());
  throw nb::python_error();
}

}  // namespace

void bind_parser(nb::module_& module) {
  refused_type =
      own(PyErr_NewException("feedline._native.examples.Refused", nullptr, nullptr)).release();
  module.attr("Refused") = refused_type;
  nb::class_<Parser>(module, "Parser")
      .def(nb::init<const nb::list&, nb::type_object>())
      .def("parse_batch", refusing<&Parser::parse_batch>)
      .def("parse_each", refusing<&Parser::parse_each>)
      .def("parse_one", refusing<&Parser::parse_one>);
}

}  // namespace feedline::examples
