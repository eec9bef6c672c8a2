// The methods of a Python list, for a list that makes an object of an entry only when asked.
#pragma once

#include <vector>

#include "module.h"

namespace feedline {

// An Entry is made from any Python object, and gives one back from `object()`.
template <typename Entry>
struct EntryList {
  std::vector<Entry> entries;
};

template <typename Entry>
nb::class_<EntryList<Entry>> bind_entry_list(nb::module_& module, const char* name) {
  using List = EntryList<Entry>;
  nb::class_<List> type(module, name);
  type.def("__init__", [](List* self, nb::list objects) {
    List list;
    list.entries.reserve(objects.size());
    for (nb::handle object : objects) list.entries.push_back({nb::borrow(object)});
    new (self) List(std::move(list));
  });
  type.def("__len__", [](const List& list) { return list.entries.size(); });
  type.def("__iter__", [](const List& list) {
    nb::list objects;
    // By index and by copy: making an object can run a finalizer, and so any code.
    for (size_t i = 0; i < list.entries.size(); ++i)
      objects.append(Entry(list.entries[i]).object());
    return nb::iter(objects);
  });
  type.def("__getitem__", [](const List& list, nb::slice slice) {
    const auto [start, stop, step, length] = slice.compute(list.entries.size());
    List result;
    result.entries.reserve(length);
    for (size_t i = 0; i < length; ++i) result.entries.push_back(list.entries[start + i * step]);
    return result;
  });
  type.def("__getitem__", [](const List& list, Py_ssize_t index) {
    const auto size = static_cast<Py_ssize_t>(list.entries.size());
    if (index < -size || index >= size) throw nb::index_error("out of range");
    return Entry(list.entries[index < 0 ? index + size : index]).object();
  });
  type.def("take", [](const List& list, Int64s indices) {
    List result;
    result.entries.reserve(indices.size());
    for (size_t i = 0; i < indices.size(); ++i)
      result.entries.push_back(list.entries.at(indices(i)));
    return result;
  });
  type.def("extend", [](List& list, const List& more) {
    const size_t count = more.entries.size();
    for (size_t i = 0; i < count; ++i) list.entries.push_back(Entry(more.entries[i]));
  });
  return type;
}

}  // namespace feedline
