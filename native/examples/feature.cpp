#include "examples/feature.h"

#include "examples/varints.h"

namespace feedline::examples {

Feature::Feature(Bytes message) {
  for (Reader reader(message); !reader.done();) {
    const Bytes rest = reader.rest();
    const Field field = reader.field();
    if (field.type != kDelimited || field.number > static_cast<uint32_t>(Kind::kInt64)) continue;
    if (static_cast<Kind>(field.number) != kind) {
      kind = static_cast<Kind>(field.number);
      lists = rest;
    }
  }
  for_each_run([&](Bytes run) {
    if (kind == Kind::kInt64) {
      count += count_varints(run);
    } else if (kind == Kind::kFloat) {
      if (run.size() % sizeof(float)) throw Malformed{"a float list ends in the middle of a value"};
      count += run.size() / sizeof(float);
    } else {
      ++count;
    }
  });
}

void Feature::decode_numbers(void* out) const {
  for_each_run([&](Bytes run) {
    if (kind == Kind::kInt64) {
      out = decode_varints(run, static_cast<int64_t*>(out));
    } else {
      std::memcpy(out, run.data(), run.size());
      out = static_cast<char*>(out) + run.size();
    }
  });
}

Entry::Entry(Bytes message, Joined& joined) {
  int pieces = 0;
  for (Reader reader(message); !reader.done();) {
    const Field field = reader.field();
    if (field.is_message(1)) key = field.payload;
    if (!field.is_message(2)) continue;
    if (pieces == 0) {
      value = field.payload;
      pieces = 1;
      continue;
    }
    // Merging messages is joining their bytes, provided that each is whole.
    if (pieces == 1) {
      for_each_message(value, 0, [](Bytes) {});
      joined.emplace_front(value);
      pieces = 2;
    }
    for_each_message(field.payload, 0, [](Bytes) {});
    value = joined.front().append(field.payload);
  }
}

}  // namespace feedline::examples
