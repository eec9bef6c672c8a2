// Gives every distinct key a row number of its own.
#pragma once

#include <functional>
#include <vector>

#include "tables/keys.h"
#include "tables/pages.h"

namespace feedline::tables {

// What is known of the key that holds a row.
struct Entry {
  union {
    int64_t number;
    char* string;  // Owned: a size_t length, then the bytes.
    int64_t next_free;
  };
  int64_t last_seen;
  uint64_t count : 61;
  uint64_t live : 1;
  uint64_t changed : 1;  // Since the last save.
  uint64_t saved : 1;    // The last save holds this key.

  std::string_view text() const;
};

// Open addressing with linear probing. A slot holds 32 bits of hash and a row number; whole keys
// are always compared, so no two share a row. Callers take turns.
class KeyIndex {
 public:
  // `salt` keeps chosen keys from crowding the slots. No result depends on it.
  KeyIndex(bool holds_strings, uint64_t salt);
  KeyIndex(const KeyIndex&) = delete;
  KeyIndex& operator=(const KeyIndex&) = delete;
  ~KeyIndex();

  bool holds_strings() const { return holds_strings_; }
  size_t size() const { return size_; }
  // Every row in use is below this.
  size_t extent() const { return extent_; }

  // Writes each key's row, or -1.
  void find(const Keys& keys, int64_t* rows) const;
  // Writes each key's row, and calls `created(i, row)` when key i is given one. Freed rows go
  // first.
  void insert(const Keys& keys, int64_t* rows, const std::function<void(size_t, size_t)>& created);
  // Counts one use of each row; skips -1.
  void touch(const int64_t* rows, size_t count, int64_t clock);
  void remove(int64_t row);
  void mark_saved();
  std::vector<int64_t> live_rows(size_t start, size_t stop, bool only_changed) const;
  // Throws unless a key holds `row`.
  Entry& live_entry(int64_t row) const;

 private:
  static constexpr size_t kChunkBits = 18;

  Entry& entry(size_t row) const {
    return chunks_[row >> kChunkBits][row & ((size_t{1} << kChunkBits) - 1)];
  }
  size_t home(uint32_t tag) const { return (uint64_t{tag} * capacity_) >> 32; }
  size_t after(size_t slot) const { return slot + 1 == capacity_ ? 0 : slot + 1; }
  uint32_t tag_of(const Entry& entry) const;
  void check_kind(const Keys& keys) const;
  void find_block(const Keys& keys, size_t start, size_t count, uint32_t* tags,
                  int64_t* rows) const;
  bool holds(size_t row, const Keys& keys, size_t i) const;
  size_t probe(const Keys& keys, size_t i, uint32_t tag) const;
  size_t new_row(const Keys& keys, size_t i);
  void grow();

  bool holds_strings_;
  KeyHash hasher_;
  size_t capacity_ = 1024;
  Pages<uint64_t> slots_;
  std::vector<Pages<Entry>> chunks_;
  size_t size_ = 0;
  size_t extent_ = 0;
  int64_t first_free_ = -1;
};

}  // namespace feedline::tables
