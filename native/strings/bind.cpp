

#include "module.h"
#include "strings/hashes.h"

namespace feedline::strings {
namespace {

// A tuple of bytes cannot change, so it can be read without the GIL.
template <typename Hash>
void fill_buckets(const nb::tuple& strings, uint64_t count, const Array<int64_t>& out, Hash hash) {
  if (!count || strings.size() != out.size()) throw std::invalid_argument("bad count or output");
  const size_t size = out.size();
  size_t work = 0;
  for (const nb::handle item : strings) {
    if (!is_bytes(item))
      nb::raise_type_error("Expected bytes, not %s", nb::inst_name(item).c_str());
    work += 32 + view_of(item).size();
  }
  const ReleaseIf release(work > kReleaseBytes);
  for (size_t i = 0; i < size; ++i) {
    out(i) = hash(view_of(NB_TUPLE_GET_ITEM(strings.ptr(), i))) % count;
  }
}

Submodule submodule("strings", [](nb::module_& module) {
  module.def(
      "fast_buckets",
      [](const nb::tuple& strings, uint64_t count, const Array<int64_t>& out) {
        fill_buckets(strings, count, out, fingerprint64);
      },
      "strings"_a, "count"_a, "out"_a.noconvert());
  module.def(
      "strong_buckets",
      [](const nb::tuple& strings, uint64_t count, const Array<int64_t>& out, uint64_t key0,
         uint64_t key1) {
        fill_buckets(strings, count, out, [=](auto text) { return siphash(text, key0, key1); });
      },
      "strings"_a, "count"_a, "out"_a.noconvert(), "key0"_a, "key1"_a);
});

}  // namespace
}  // namespace feedline::strings
