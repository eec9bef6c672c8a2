#include "shuffle/address_list.h"

#include <algorithm>
#include <unordered_map>

#include "words.h"

namespace feedline::shuffle {
namespace {

AddressList of_records(nb::bytes prefix, int64_t first, Int64s offsets) {
  if (first < 0 || first > INT64_MAX - static_cast<int64_t>(offsets.size())) {
    throw nb::value_error("a record's number is out of range");
  }
  const nb::object shared = nb::make_tuple(prefix);
  AddressList list;
  list.entries.reserve(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) list.entries.push_back({shared, first++, offsets(i)});
  return list;
}

AddressList of_numbers(int64_t start, int64_t stop) {
  if (start < 0) throw nb::value_error("a position is negative");
  const nb::object shared = nb::make_tuple(nb::none());
  AddressList list;
  for (int64_t number = start; number < stop; ++number) list.entries.push_back({shared, number, 0});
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

bool has_none(const AddressList& list) {
  return std::any_of(list.entries.begin(), list.entries.end(),
                     [](const AddressEntry& entry) { return entry.shared.is_none(); });
}

constexpr size_t kEncodedBytes = 3 * sizeof(int64_t);

// The distinct shared objects, and for each entry the index of its own, its number and its offset.
nb::tuple encoded(const AddressList& list) {
  std::unordered_map<PyObject*, int64_t> indices;
  nb::list shared;
  nb::object numbers = blank_bytes(list.entries.size() * kEncodedBytes);
  char* place = data_of(numbers);
  for (const AddressEntry& entry : list.entries) {
    const auto [found, is_new] = indices.try_emplace(entry.shared.ptr(), indices.size());
    if (is_new) shared.append(entry.shared);
    store<int64_t>(place, found->second);
    store<int64_t>(place + 8, entry.number);
    store<int64_t>(place + 16, entry.offset);
    place += kEncodedBytes;
  }
  return nb::make_tuple(shared, numbers);
}

bool is_labels_and_prefix(nb::handle parts) {
  if (!PyTuple_CheckExact(parts.ptr()) || NB_TUPLE_GET_SIZE(parts.ptr()) == 0) return false;
  const nb::handle last = NB_TUPLE_GET_ITEM(parts.ptr(), NB_TUPLE_GET_SIZE(parts.ptr()) - 1);
  return last.is_none() || PyBytes_CheckExact(last.ptr());
}

AddressList decoded(nb::tuple shared, nb::bytes numbers) {
  AddressList list;
  for (size_t at = 0; at + kEncodedBytes <= numbers.size(); at += kEncodedBytes) {
    const char* const place = numbers.c_str() + at;
    const auto index = load<uint64_t>(place);
    if (index >= shared.size()) throw nb::value_error("an address is out of range");
    AddressEntry entry{shared[index], load<int64_t>(place + 8), load<int64_t>(place + 16)};
    if (entry.number >= 0 && !is_labels_and_prefix(entry.shared)) {
      throw nb::value_error("an address has no prefix");
    }
    list.entries.push_back(std::move(entry));
  }
  return list;
}

}  // namespace

nb::object AddressEntry::object() const {
  if (number < 0) return shared;
  PyObject* parts = shared.ptr();
  Py_ssize_t labels = NB_TUPLE_GET_SIZE(parts) - 1;
  nb::object address = nb::borrow(NB_TUPLE_GET_ITEM(parts, labels));
  if (address.is_none()) {
    address = nb::int_(number);
  } else {
    const auto prefix = nb::borrow<nb::bytes>(address);
    address = blank_bytes(prefix.size() + 16);
    char* const place = std::copy_n(prefix.c_str(), prefix.size(), data_of(address));
    store<int64_t>(place, number);
    store<int64_t>(place + 8, offset);
  }
  while (labels--) address = nb::make_tuple(nb::handle(NB_TUPLE_GET_ITEM(parts, labels)), address);
  return address;
}

void bind_address_list(nb::module_& module) {
  bind_entry_list<AddressEntry>(module, "AddressList")
      .def_static("of_records", of_records)
      .def_static("of_numbers", of_numbers)
      .def_static("decoded", decoded)
      .def("encoded", encoded)
      .def("labelled", labelled)
      .def("has_none", has_none);
}

}  // namespace feedline::shuffle
