#include "tables/key_index.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace feedline::tables {
namespace {

// Keys are handled in blocks so that their cache misses overlap.
constexpr size_t kBlock = 256;
constexpr size_t kEntriesAhead = 32;
// Below this many slots (32 MB), short probes and few rebuilds are worth more than the memory.
constexpr size_t kSmallSlots = size_t{1} << 22;
constexpr size_t kMaxSlots = size_t{1} << 32;

uint64_t make_slot(uint32_t tag, size_t row) { return uint64_t{tag} << 32 | (row + 1); }
uint32_t tag_in(uint64_t slot) { return static_cast<uint32_t>(slot >> 32); }
// -1 for an empty slot.
int64_t row_in(uint64_t slot) { return static_cast<int64_t>(slot & 0xffffffff) - 1; }

char* owned_copy(std::string_view key) {
  const size_t length = key.size();
  char* const string = new char[sizeof length + length];
  std::memcpy(string, &length, sizeof length);
  std::copy(key.begin(), key.end(), string + sizeof length);
  return string;
}

}  // namespace

std::string_view Entry::text() const { return {string + sizeof(size_t), load<size_t>(string)}; }

KeyIndex::KeyIndex(bool holds_strings, uint64_t salt)
    : holds_strings_(holds_strings),
      hasher_(salt),
      slots_(allocate_pages<uint64_t>(capacity_, false)) {}

KeyIndex::~KeyIndex() {
  if (!holds_strings_) return;
  for (size_t row = 0; row < extent_; ++row) {
    if (entry(row).live) delete[] entry(row).string;
  }
}

uint32_t KeyIndex::tag_of(const Entry& entry) const {
  return static_cast<uint32_t>(holds_strings_ ? hasher_(entry.text()) : hasher_(entry.number));
}

void KeyIndex::check_kind(const Keys& keys) const {
  if (keys.are_strings != holds_strings_) throw std::invalid_argument("wrong kind of key");
}

Entry& KeyIndex::live_entry(int64_t row) const {
  if (static_cast<uint64_t>(row) >= extent_ || !entry(row).live) {
    throw std::out_of_range("no key holds this row");
  }
  return entry(row);
}

inline bool KeyIndex::holds(size_t row, const Keys& keys, size_t i) const {
  const Entry& held = entry(row);
  return holds_strings_ ? held.text() == keys.string(i) : held.number == keys.numbers[i];
}

// The slot that holds key i, or the empty one where it belongs.
inline size_t KeyIndex::probe(const Keys& keys, size_t i, uint32_t tag) const {
  size_t at = home(tag);
  for (; slots_[at] != 0; at = after(at)) {
    if (tag_in(slots_[at]) == tag && holds(row_in(slots_[at]), keys, i)) break;
  }
  return at;
}

// Finds at most kBlock keys from `start` on. `tags` and `rows` are the block's own.
void KeyIndex::find_block(const Keys& keys, size_t start, size_t count, uint32_t* tags,
                          int64_t* rows) const {
  // In a crowded index, a run of slots often reaches into the next cache line.
  const size_t reach = size_ > capacity_ / 2 ? 7 : 1;
  for (size_t i = 0; i < count; ++i) {
    tags[i] = static_cast<uint32_t>(keys.hash(start + i, hasher_));
    __builtin_prefetch(&slots_[home(tags[i])]);
    __builtin_prefetch(&slots_[std::min(home(tags[i]) + reach, capacity_ - 1)]);
  }
  // The first slot with a key's tag is almost always its own. Keys that have one are listed
  // without a branch, which a mix of old and new keys would mispredict.
  size_t matched[kBlock], matches = 0;
  for (size_t i = 0; i < count; ++i) {
    size_t at = home(tags[i]);
    while (std::min<uint64_t>(slots_[at], tag_in(slots_[at]) ^ tags[i]) != 0) at = after(at);
    rows[i] = row_in(slots_[at]);
    matched[matches] = i;
    matches += slots_[at] != 0;
  }
  for (size_t m = 0; m < matches; ++m) __builtin_prefetch(&entry(rows[matched[m]]));
  for (size_t m = 0; m < matches; ++m) {
    const size_t i = matched[m];
    if (!holds(rows[i], keys, start + i)) rows[i] = row_in(slots_[probe(keys, start + i, tags[i])]);
  }
}

void KeyIndex::find(const Keys& keys, int64_t* rows) const {
  check_kind(keys);
  uint32_t tags[kBlock];
  for (size_t start = 0; start < keys.size; start += kBlock) {
    find_block(keys, start, std::min(kBlock, keys.size - start), tags, rows + start);
  }
}

void KeyIndex::insert(const Keys& keys, int64_t* rows,
                      const std::function<void(size_t, size_t)>& created) {
  check_kind(keys);
  uint32_t tags[kBlock];
  for (size_t start = 0; start < keys.size; start += kBlock) {
    const size_t count = std::min(kBlock, keys.size - start);
    find_block(keys, start, count, tags, rows + start);
    size_t missing[kBlock], misses = 0;
    for (size_t i = start; i < start + count; ++i) {
      missing[misses] = i;
      misses += rows[i] < 0;
    }
    if (size_ + misses > (capacity_ < kSmallSlots ? capacity_ / 2 : capacity_ / 5 * 4)) grow();
    for (size_t m = 0; m < misses; ++m) {
      const size_t i = missing[m];
      uint64_t& slot = slots_[probe(keys, i, tags[i - start])];
      if (slot == 0) {
        slot = make_slot(tags[i - start], new_row(keys, i));
        created(i, row_in(slot));
      }
      rows[i] = row_in(slot);
    }
  }
}

inline size_t KeyIndex::new_row(const Keys& keys, size_t i) {
  if (first_free_ < 0 && extent_ == chunks_.size() << kChunkBits) {
    chunks_.push_back(allocate_pages<Entry>(size_t{1} << kChunkBits, !chunks_.empty()));
  }
  char* const string = holds_strings_ ? owned_copy(keys.string(i)) : nullptr;
  size_t row;
  if (first_free_ < 0) {
    row = extent_++;
  } else {
    row = first_free_;
    first_free_ = entry(row).next_free;
  }
  // Filled in place: a copy would wait for the narrow stores of the flags.
  Entry& fresh = entry(row) = Entry{};
  fresh.live = fresh.changed = 1;
  if (holds_strings_) {
    fresh.string = string;
  } else {
    fresh.number = keys.numbers[i];
  }
  ++size_;
  return row;
}

// Rebuilds from the entries, so the old slots are freed before the new ones are touched. A large
// index grows by 1.4, which keeps its slots under 14 bytes a key.
void KeyIndex::grow() {
  if (capacity_ == kMaxSlots) throw std::length_error("a table holds at most 3.4 billion keys");
  const size_t capacity =
      std::min(kMaxSlots, capacity_ < kSmallSlots ? capacity_ * 4 : capacity_ / 5 * 7);
  slots_ = allocate_pages<uint64_t>(capacity, true);
  capacity_ = capacity;
  uint64_t moving[kBlock];
  for (size_t row = 0; row < extent_;) {
    size_t count = 0;
    for (; row < extent_ && count < kBlock; ++row) {
      if (!entry(row).live) continue;
      const uint32_t tag = tag_of(entry(row));
      __builtin_prefetch(&slots_[home(tag)], 1);
      moving[count++] = make_slot(tag, row);
    }
    for (size_t i = 0; i < count; ++i) {
      size_t at = home(tag_in(moving[i]));
      while (slots_[at] != 0) at = after(at);
      slots_[at] = moving[i];
    }
  }
}

void KeyIndex::touch(const int64_t* rows, size_t count, int64_t clock) {
  for (size_t i = 0; i < count; ++i) {
    if (i + kEntriesAhead < count && static_cast<uint64_t>(rows[i + kEntriesAhead]) < extent_) {
      __builtin_prefetch(&entry(rows[i + kEntriesAhead]).last_seen + 1);
    }
    if (rows[i] < 0) continue;
    Entry& used = live_entry(rows[i]);
    ++used.count;
    used.last_seen = clock;
    used.changed = 1;
  }
}

void KeyIndex::remove(int64_t row) {
  Entry& gone = live_entry(row);
  size_t hole = home(tag_of(gone));
  while (row_in(slots_[hole]) != row) hole = after(hole);
  // Later slots of the run move back unless that would put them before their home.
  for (size_t at = after(hole); slots_[at] != 0; at = after(at)) {
    const size_t wanted = home(tag_in(slots_[at]));
    const bool stays = hole < at ? hole < wanted && wanted <= at : hole < wanted || wanted <= at;
    if (stays) continue;
    slots_[hole] = slots_[at];
    hole = at;
  }
  slots_[hole] = 0;
  if (holds_strings_) delete[] gone.string;
  gone = Entry{};
  gone.next_free = first_free_;
  first_free_ = row;
  --size_;
}

void KeyIndex::mark_saved() {
  for (size_t row = 0; row < extent_; ++row) {
    entry(row).saved = entry(row).live;
    entry(row).changed = 0;
  }
}

std::vector<int64_t> KeyIndex::live_rows(size_t start, size_t stop, bool only_changed) const {
  std::vector<int64_t> rows;
  for (size_t row = start; row < std::min(stop, extent_); ++row) {
    if (only_changed ? entry(row).changed : entry(row).live) rows.push_back(row);
  }
  return rows;
}

}  // namespace feedline::tables
