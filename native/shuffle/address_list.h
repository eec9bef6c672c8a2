// A list of records' addresses that makes a Python object of one only when it is asked for.
// Making them all, and letting the garbage collector visit them, costs more than reading the
// records.
#pragma once

#include <cstdint>

#include "entry_list.h"

namespace feedline::shuffle {

// With a negative number, `shared` is the address itself. Otherwise it is a tuple of labels and
// then a prefix, and the address is (label, (label, ... prefix + number + offset)). If the prefix
// is None, the innermost part is the number alone.
struct AddressEntry {
  nb::object shared;
  int64_t number = -1;
  int64_t offset = 0;

  nb::object object() const;
};

using AddressList = EntryList<AddressEntry>;

void bind_address_list(nb::module_& module);

}  // namespace feedline::shuffle
