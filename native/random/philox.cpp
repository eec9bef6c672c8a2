// Philox 4x32-10 (Salmon et al., 2011), and the numbers that TensorFlow makes of its words.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "module.h"
#include "numpy_api.h"

namespace feedline::random {
namespace {

using Wide = unsigned __int128;
using Block = std::array<uint32_t, 4>;

struct Stream {
  Wide counter;
  uint64_t key;

  Block next() {
    uint32_t a = counter, b = counter >> 32, c = counter >> 64, d = counter >> 96;
    uint32_t low = key, high = key >> 32;
    for (int round = 0; round < 10; ++round, low += 0x9e3779b9, high += 0xbb67ae85) {
      const uint64_t left = uint64_t{0xd2511f53} * a, right = uint64_t{0xcd9e8d57} * c;
      a = right >> 32 ^ b ^ low, b = right, c = left >> 32 ^ d ^ high, d = left;
    }
    ++counter;
    return {a, b, c, d};
  }
};

uint64_t joined(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

Stream stream_of(const uint64_t* numbers, size_t width) {
  if (width == 1) return {0, numbers[0]};
  const Wide counter = Wide{numbers[1]} << 64 | numbers[0];
  if (width == 3) return {counter, numbers[2]};
  const Block mixed = Stream{counter, 0x02461e293ec8f720}.next();
  return {Wide{joined(mixed[2], mixed[3])} << 64, joined(mixed[0], mixed[1])};
}

template <typename Item>
using Items = std::array<Item, sizeof(Block) / sizeof(Item)>;

Items<uint32_t> words(const Block& block) { return block; }

Items<uint64_t> pairs(const Block& block) {
  return {joined(block[0], block[1]), joined(block[2], block[3])};
}

Items<float> floats(const Block& block) {
  const auto fraction = [&](int i) { return int32_t(block[i] & 0x7fffff) * 0x1p-23f; };
  return {fraction(0), fraction(1), fraction(2), fraction(3)};
}

Items<double> doubles(const Block& block) {
  const auto fraction = [&](int i) { return joined(block[i + 1], block[i] & 0xfffff) * 0x1p-52; };
  return {fraction(0), fraction(2)};
}

// The Box-Muller transform.
template <typename Real, Items<Real> (*uniform)(const Block&)>
Items<Real> normals(const Block& block) {
  Items<Real> items = uniform(block);
  for (size_t i = 0; i < items.size(); i += 2) {
    const Real radius = std::sqrt(-2 * std::log(std::max(items[i], Real(1e-7))));
    const Real angle = 2 * M_PI * items[i + 1];
    items[i] = std::sin(angle) * radius, items[i + 1] = std::cos(angle) * radius;
  }
  return items;
}

template <auto convert>
void fill(Stream stream, char* out, size_t size) {
  for (; size >= sizeof(Block); size -= sizeof(Block), out += sizeof(Block)) {
    std::memcpy(out, convert(stream.next()).data(), sizeof(Block));
  }
  if (size) std::memcpy(out, convert(stream.next()).data(), size);
}

// NumPy's own API takes a fraction of the time of a buffer, which matters to a single draw.
PyArrayObject* array_of(nb::handle object) {
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  require(PyArray_Check(object.ptr()) && PyArray_ISCARRAY_RO(array), "an array is not contiguous");
  return array;
}

std::pair<const uint64_t*, size_t> numbers_of(nb::handle object) {
  PyArrayObject* array = array_of(object);
  require(PyArray_ISINTEGER(array) && PyArray_ITEMSIZE(array) == 8, "expected 64-bit integers");
  return {static_cast<const uint64_t*>(PyArray_DATA(array)), PyArray_SIZE(array)};
}

void philox(nb::handle streams, size_t width, nb::handle skips, bool is_normal, nb::handle into) {
  const auto [numbers, total] = numbers_of(streams);
  require(width >= 1 && width <= 3 && total % width == 0, "a stream is one to three numbers");
  const size_t count = total / width;
  const uint64_t* skipped = nullptr;
  if (!skips.is_none()) {
    require(numbers_of(skips).second == count, "each stream needs one count of blocks to skip");
    skipped = numbers_of(skips).first;
  }
  PyArrayObject* out = array_of(into);
  const size_t item = PyArray_ITEMSIZE(out), items = PyArray_SIZE(out);
  const bool is_real = PyArray_ISFLOAT(out);
  require(PyArray_ISWRITEABLE(out) && (item == 4 || item == 8) &&
              (is_real || (PyArray_ISINTEGER(out) && !is_normal)),
          "cannot draw into this array");
  require(count ? items % count == 0 : !items, "the streams need equal parts of the array");
  const auto draw = is_normal ? (item == 4 ? fill<normals<float, floats>>  //
                                           : fill<normals<double, doubles>>)
                    : is_real ? (item == 4 ? fill<floats> : fill<doubles>)
                              : (item == 4 ? fill<words> : fill<pairs>);
  char* data = PyArray_BYTES(out);
  const size_t size = count ? items / count * item : 0;
  const ReleaseIf release(items > 8192);
  for (size_t i = 0; i < count; ++i) {
    Stream stream = stream_of(numbers + i * width, width);
    if (skipped) stream.counter += skipped[i];
    draw(stream, data + i * size, size);
  }
}

Submodule submodule("random", [](nb::module_& module) {
  module.def("philox", &philox, nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg());
});

}  // namespace
}  // namespace feedline::random
