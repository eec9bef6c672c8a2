// The kernels between strings and numbers: parsing, hashing and looking up.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include <charconv>

#include "csv/numbers.h"
#include "strings/bind.h"
#include "strings/hashes.h"
#include "tables/key_index.h"

namespace feedline::strings {
namespace {

// None if any of them is not such a number. A float that is too large is infinite.
template <typename Number>
nb::object parse(const Texts& texts) {
  bool are_numbers = true;
  const nb::object numbers = measured<Number>(texts, [&](std::string_view text) {
    Number number{};
    const csv::Reading reading = csv::read_number(text, number);
    are_numbers &= std::is_integral_v<Number> ? reading == csv::Reading::kRead
                                              : reading != csv::Reading::kNotANumber;
    return number;
  });
  return are_numbers ? numbers : nb::none();
}

Texts decimals(Int64s numbers) {
  return unlocked(numbers.size(), 0, [&] {
    Texts out(numbers.size(), 8 * numbers.size());
    char digits[20];
    for (size_t i = 0; i < numbers.size(); ++i) {
      const char* end = std::to_chars(digits, std::end(digits), numbers.data()[i]).ptr;
      out.add({digits, size_t(end - digits)});
    }
    return out;
  });
}

template <typename Hash>
nb::object buckets(const Texts& texts, int64_t count, Hash hash) {
  require(count > 0, "there are no buckets");
  return measured<int64_t>(texts, [=](std::string_view text) { return hash(text) % count; });
}

// Each part is the values of one feature and their row splits. The last varies fastest.
nb::object cross_hashes(const std::vector<std::pair<Int64s, Int64s>>& parts, uint64_t key,
                        int64_t count) {
  require(count > 0 && !parts.empty(), "there are no buckets or no parts");
  std::vector<Splits> splits;
  size_t work = 0;
  for (const auto& [values, rows] : parts) {
    splits.push_back(checked(rows, values.size()));
    require(rows.size() == splits[0].size(), "the counts differ");
    work += values.size();
  }
  return to_python(unlocked(work, 0, [&] {
    Rows<std::vector<int64_t>> out;
    std::vector<uint64_t> hashes, longer;
    for (size_t row = 1; row < splits[0].size(); ++row, out.end_row()) {
      const auto is_empty = [&](const Splits& each) { return each[row - 1] == each[row]; };
      if (std::any_of(splits.begin(), splits.end(), is_empty)) continue;
      hashes.assign(1, key);
      for (size_t part = 0; part < parts.size(); ++part, hashes.swap(longer)) {
        const int64_t* values = parts[part].first.data();
        longer.clear();
        for (const uint64_t hash : hashes) {
          for (int64_t at = splits[part][row - 1]; at < splits[part][row]; ++at) {
            longer.push_back(chain_fingerprints(hash, values[at]));
          }
        }
      }
      for (const uint64_t hash : hashes) out.values.push_back(hash % count);
    }
    return out;
  }));
}

tables::Keys keys_of(const Texts& texts) {
  return {texts.bounds(), texts.joined().data(), texts.size(), true};
}

nb::object insert(tables::KeyIndex& index, const Texts& texts) {
  const NewVector<int64_t> out(texts.size());
  index.insert(keys_of(texts), out.data, [](size_t, size_t) {});
  return out.array;
}

nb::object find(const tables::KeyIndex& index, const Texts& texts) {
  const NewVector<int64_t> out(texts.size());
  unlocked(texts, [&] { index.find(keys_of(texts), out.data); });
  return out.array;
}

}  // namespace

void bind_numbers(nb::module_& module) {
  module.def("parse_int64", parse<int64_t>);
  module.def("parse_float32", parse<float>);
  module.def("parse_float64", parse<double>);
  module.def("decimals", decimals);
  module.def("fingerprints",
             [](const Texts& texts) { return measured<uint64_t>(texts, fingerprint64); });
  module.def("fast_buckets", [](const Texts& texts, int64_t count) {
    return buckets(texts, count, fingerprint64);
  });
  module.def("murmur_buckets",
             [](const Texts& texts, int64_t count) { return buckets(texts, count, murmur64); });
  module.def("strong_buckets", [](const Texts& texts, int64_t count, uint64_t key0, uint64_t key1) {
    return buckets(texts, count, [=](std::string_view text) { return siphash(text, key0, key1); });
  });
  module.def("cross_hashes", cross_hashes);
  module.def("insert", insert);
  module.def("find", find);
}

}  // namespace feedline::strings
