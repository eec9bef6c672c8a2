#include "shuffle/address_list.h"

#include <nanobind/ndarray.h>

#include <algorithm>
#include <string>
#include <unordered_map>

namespace nb = nanobind;

namespace feedline::shuffle {
namespace {

using Offsets = nb::ndarray<const int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

void append_little_endian(std::string& out, int64_t value) {
  for (int shift = 0; shift < 64; shift += 8) out.push_back(static_cast<char>(value >> shift));
}

nb::object address_of(const AddressEntry& entry, std::string& scratch) {
  if (entry.number < 0) return entry.shared;
  PyObject* parts = entry.shared.ptr();
  Py_ssize_t labels = PyTuple_GET_SIZE(parts) - 1;
  const auto prefix = nb::borrow<nb::bytes>(PyTuple_GET_ITEM(parts, labels));
  scratch.assign(prefix.c_str(), prefix.size());
  append_little_endian(scratch, entry.number);
  append_little_endian(scratch, entry.offset);
  nb::object address = nb::bytes(scratch.data(), scratch.size());
  while (labels--) address = nb::make_tuple(nb::handle(PyTuple_GET_ITEM(parts, labels)), address);
  return address;
}

AddressList of_records(nb::bytes prefix, int64_t first, Offsets offsets) {
  if (first < 0 || first > INT64_MAX - static_cast<int64_t>(offsets.size())) {
    throw nb::value_error("a record's number is out of range");
  }
  const nb::object shared = nb::make_tuple(prefix);
  AddressList list;
  list.entries.reserve(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) list.entries.push_back({shared, first++, offsets(i)});
  return list;
}

AddressList labelled(const AddressList& list, nb::handle label) {
  const nb::object head = nb::make_tuple(label);
  std::unordered_map<PyObject*, nb::object> longer;
  AddressList result = list;
  for (AddressEntry& entry : result.entries) {
    if (entry.number >= 0) {
      nb::object& parts = longer[entry.shared.ptr()];
      if (!parts.is_valid()) parts = head + entry.shared;
      entry.shared = parts;
    } else if (!entry.shared.is_none()) {
      entry.shared = nb::make_tuple(label, entry.shared);
    }
  }
  return result;
}

nb::object item(const AddressList& list, Py_ssize_t index) {
  const auto size = static_cast<Py_ssize_t>(list.entries.size());
  if (index < -size || index >= size) throw nb::index_error("out of range");
  std::string scratch;
  return address_of(list.entries[index < 0 ? index + size : index], scratch);
}

nb::iterator iterate(const AddressList& list) {
  nb::list addresses;
  std::string scratch;
  // By index and by copy: making an object can run a finalizer, and so any code.
  for (size_t i = 0; i < list.entries.size(); ++i) {
    addresses.append(address_of(AddressEntry(list.entries[i]), scratch));
  }
  return nb::iter(addresses);
}

AddressList get_slice(const AddressList& list, nb::slice slice) {
  const auto [start, stop, step, length] = slice.compute(list.entries.size());
  AddressList result;
  result.entries.reserve(length);
  for (size_t i = 0; i < length; ++i) result.entries.push_back(list.entries[start + i * step]);
  return result;
}

void set_slice(AddressList& list, nb::slice slice, const AddressList& source) {
  const auto [start, stop, step, length] = slice.compute(list.entries.size());
  if (length != source.entries.size()) throw nb::value_error("the lengths differ");
  for (size_t i = 0; i < length; ++i) list.entries[start + i * step] = source.entries[i];
}

void delete_slice(AddressList& list, nb::slice slice) {
  const auto [start, stop, step, length] = slice.compute(list.entries.size());
  if (step != 1) throw nb::value_error("only a plain slice can be deleted");
  list.entries.erase(list.entries.begin() + start, list.entries.begin() + start + length);
}

void extend(AddressList& list, const AddressList& more) {
  const size_t count = more.entries.size();
  for (size_t i = 0; i < count; ++i) list.entries.push_back(AddressEntry(more.entries[i]));
}

bool has_none(const AddressList& list) {
  return std::any_of(list.entries.begin(), list.entries.end(),
                     [](const AddressEntry& entry) { return entry.shared.is_none(); });
}

}  // namespace

void bind_address_list(nb::module_& module) {
  nb::class_<AddressList>(module, "AddressList")
      .def("__init__",
           [](AddressList* self, nb::list addresses) {
             AddressList list;
             list.entries.reserve(addresses.size());
             for (nb::handle address : addresses) list.entries.push_back({nb::borrow(address)});
             new (self) AddressList(std::move(list));
           })
      .def_static("of_records", of_records)
      .def("labelled", labelled)
      .def("has_none", has_none)
      .def("extend", extend)
      .def("__len__", [](const AddressList& list) { return list.entries.size(); })
      .def("__iter__", iterate)
      .def("__getitem__", get_slice)
      .def("__getitem__", item)
      .def("__setitem__", set_slice)
      .def("__delitem__", delete_slice);
}

}  // namespace feedline::shuffle
