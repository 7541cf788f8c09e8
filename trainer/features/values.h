// The values of one column or cross: a vocabulary, and what the model needs to know of each row.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tables/vocabulary/key_map.h"
#include "trainer/features/batch.h"
#include "trainer/features/column_shards.h"
#include "trainer/features/stored.h"

namespace hotrow::trainer {

/// The low bits of a code or an id are a row. Above them a *code* has how often that row has
/// changed hands, so that stored rows and crosses do not mistake a value for the one it evicted. An
/// *id* has the value's count bucket there: 0, 1, 2, 3-4, 5-8, 9-16, 17-32 or more other rows hold
/// it.
inline constexpr int kRowBits = 26;
inline constexpr int kCodeBits = 31;
inline constexpr int kCountBuckets = 8;

inline Word row_of(Word word) { return word & ((Word{1} << kRowBits) - 1); }
inline Word count_bucket_of(Word id) { return id >> kRowBits; }

/// The vocabulary of one column or cross.
class Values {
 public:
  explicit Values(const KeyMapOptions& options) : vocabulary_(options) {}
  Values(const KeyMapOptions& options, const Stored& stored, const std::string& name);
  /// Without counts, every value has the same count bucket when it is loaded.
  void save(State& state, const std::string& name, bool with_counts) const;

  /// One step of the vocabulary. Returns a position in `keys` for each value that it admitted.
  std::vector<std::int64_t> update(const KeySpan& keys, std::span<Word> codes);
  void lookup(const KeySpan& keys, std::span<Word> codes) const;
  void set_options(const KeyMapOptions& options);
  /// The rows that changed hands since the last call.
  std::vector<std::int64_t> take_recycled();

  /// Gives the other ranks' empty copies what `rows` and `forget_evicted` need.
  void mirror(const ColumnShards& shards, bool is_local);

  /// Brings the count buckets up to date with the counts.
  void find_count_buckets();
  /// Turns into 0, for unknown, the codes of values that have since been evicted.
  void forget_evicted(std::span<Word> codes) const;
  /// In place. `counted` says whether the rows that hold the codes are among those counted.
  void to_ids(std::span<Word> codes, bool counted) const;
  [[nodiscard]] Word row_count_bucket(std::int64_t row, bool counted) const {
    return counted ? count_buckets_[row].own : count_buckets_[row].other;
  }
  /// That of a value with this count, in an example that was not counted.
  static std::uint8_t count_bucket_for_others(float count) { return buckets_of(count).other; }

  [[nodiscard]] const KeyMap& keys() const { return vocabulary_; }
  [[nodiscard]] std::int64_t rows() const { return std::ssize(flags_); }
  [[nodiscard]] bool has_repeats() const;

 private:
  struct RowFlags {
    std::uint8_t owner : kCodeBits - kRowBits = 0;
    bool recycled : 1 = false;
  };
  struct CountBuckets {
    std::uint8_t own : 4 = 0;  // For a row that is among those counted.
    std::uint8_t other : 4 = 0;
  };

  static CountBuckets buckets_of(float count);
  void to_codes(std::span<const std::int64_t> rows, std::span<Word> codes) const;

  KeyMap vocabulary_;
  std::vector<RowFlags> flags_{1};
  std::vector<CountBuckets> count_buckets_{1};
  bool has_evicted_ = false;
};

}  // namespace hotrow::trainer
