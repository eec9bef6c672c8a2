// Makes a list of `bytes` from records that lie elsewhere.
#pragma once

#include <string_view>
#include <vector>

#include "module.h"
#include "prefetch.h"

namespace feedline::records {

// The copies are of memory that is not in the cache, and take long enough to give up the GIL for.
template <typename Record>
nb::object bytes_list(size_t count, Record record) {
  nb::object list = own(PyList_New(count));
  std::vector<std::pair<char*, std::string_view>> copies(count);
  size_t total = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::string_view view = record(i);
    const nb::handle bytes = blank_bytes(view.size()).release();
    NB_LIST_SET_ITEM(list.ptr(), i, bytes.ptr());
    copies[i] = {data_of(bytes), view};
    total += view.size();
  }
  ReleaseIf release(total >= kReleaseBytes);
  for (size_t i = 0; i < count; ++i) {
    if (i + 4 < count) {
      const auto& [target, view] = copies[i + 4];
      prefetch_to_read(view.data(), view.size());
      prefetch_to_write(target, view.size());
    }
    const auto& [target, view] = copies[i];
    std::copy(view.begin(), view.end(), target);
  }
  return list;
}

}  // namespace feedline::records
