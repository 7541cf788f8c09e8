// What a `Vocabulary` is made of. It takes one writer at a time, and does not check its keys.
#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "common/decay.h"
#include "hotrow/vocabulary.h"
#include "tables/vocabulary/eviction_queue.h"
#include "tables/vocabulary/key_span.h"
#include "tables/vocabulary/key_text.h"
#include "tables/vocabulary/row_index.h"
#include "tables/vocabulary/waiting_room.h"

namespace hotrow {

struct KeyMapOptions : VocabularyOptions {
  /// The most keys whose counts are kept while they wait for a row, at 23 bytes each.
  std::int64_t max_waiting = 1'400'000;
  Pages pages = Pages::kHuge;
};

/// Which key has which row: counting, admission and eviction.
class KeyMap {
 public:
  explicit KeyMap(const KeyMapOptions& options);
  KeyMap(const KeyMapOptions& options, const VocabularyState& state);
  [[nodiscard]] VocabularyState state() const;

  void find(const KeySpan& batch, std::int64_t* rows) const;

  /// One batch's step, in three parts. Only the last changes what can be seen, and it cannot fail.
  struct Step {
    KeySpan batch;
    std::int64_t* rows;
    std::vector<std::int64_t> misses = {};  ///< The positions of the unknown keys
    std::vector<Newcomer> newcomers = {};
    /// Those that have earned a row. The first `added` get new ones, and the rest must evict.
    std::vector<Newcomer*> admitted = {};
    std::int64_t added = 0;
    std::int64_t strangers = 0;       ///< The others that are not yet waiting, at most
    std::vector<KeyText> texts = {};  ///< For each that is admitted, if the keys are strings
    std::vector<std::int64_t> recycled = {};  ///< Receives the rows that change hands
  };
  [[nodiscard]] Step plan(const KeySpan& batch, std::int64_t* rows) const;
  void reserve(const Step& step);
  void take(Step& step);
  /// All three. Returns the rows that changed hands.
  std::vector<std::int64_t> update(const KeySpan& batch, std::int64_t* rows);

  /// Unknown until it has met a key.
  [[nodiscard]] std::optional<bool> holds_strings() const { return holds_strings_; }
  [[nodiscard]] std::int64_t rows() const { return size_; }
  [[nodiscard]] std::uint64_t key_of(std::int64_t row) const { return row_at(row).key; }
  /// A hash of which key has which row.
  [[nodiscard]] std::uint64_t fingerprint() const { return fingerprint_; }
  /// As of the latest step. Not for row 0.
  [[nodiscard]] double count_of(std::int64_t row) const {
    if (std::isinf(halflife_)) return row_at(row).count;
    return decayed(row_at(row).count, row_at(row).last, step_, halflife_);
  }

 private:
  [[nodiscard]] KeyRow& row_at(std::int64_t row) const {
    return reinterpret_cast<KeyRow*>(rows_.data())[row];
  }
  [[nodiscard]] std::int64_t find_exactly(std::uint64_t key, const std::string_view* text) const;
  void compare_strings(const KeySpan& batch, std::int64_t begin, std::int64_t end,
                       std::int64_t* rows) const;
  void check_state(const VocabularyState& state) const;
  void reserve_rows(std::int64_t rows, bool for_strings);
  void count_known(const KeySpan& batch, const std::int64_t* rows);
  void admit(Step& step);
  std::int64_t new_row();
  void assign(std::int64_t row, const KeyRow& own, KeyText text);

  double min_count_;
  std::int64_t max_rows_;
  double halflife_;
  std::optional<bool> holds_strings_;
  std::int64_t step_ = 0;
  std::int64_t size_ = 1;
  std::uint64_t fingerprint_ = 0;
  Buffer rows_;
  std::vector<KeyText> strings_ = std::vector<KeyText>(1);
  RowIndex index_;
  WaitingRoom waiting_;
  EvictionQueue queue_{halflife_};
};

}  // namespace hotrow
