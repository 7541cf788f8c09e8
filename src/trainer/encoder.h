// Turns text cells into encoded rows.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "hotrow/vocabulary.h"
#include "trainer/kinds.h"
#include "trainer/rows.h"
#include "trainer/state.h"
#include "trainer/text_batch.h"

namespace hotrow::trainer {

using ColumnSpecs = std::vector<std::pair<std::string, Kind>>;

struct Column {
  std::string name;
  Kind kind = Kind::kCategorical;
  Vocabulary values;             ///< Of `category_name`s, or in an integer column of `number_key`s.
  std::int64_t value_slot = 0;   ///< Where a row holds the vocabulary's row, if `has_values()`.
  std::int64_t number_slot = 0;  ///< Where a row holds the number or NaN, if `has_numbers()`.
  /// The update in which each of the vocabulary's rows last changed hands; empty if none has.
  std::vector<Word> taken_at;

  [[nodiscard]] bool has_values() const { return kind != Kind::kNumeric; }
  [[nodiscard]] bool has_numbers() const { return kind != Kind::kCategorical; }
};

/// What the user should hear about one column of one batch.
struct ColumnReport {
  std::int64_t unseen = 0;  ///< Cells whose value the vocabulary lacks.
  std::int64_t texts = 0;   ///< Cells that should have been numbers, and count as missing.
  std::int64_t first_text_row = 0;
};

struct EncodedBatch {
  Rows rows;  ///< Their labels are not set.
  std::vector<ColumnReport> reports;
};

class Encoder {
 public:
  /// `limits` holds for each column; a step of its half-life is one `update`.
  Encoder(const ColumnSpecs& specs, const VocabularyOptions& limits);
  Encoder(const ColumnSpecs& specs, const Stored& stored);
  // Declared, since a vector of vocabularies claims that it can be copied.
  Encoder(Encoder&&) = default;
  Encoder& operator=(Encoder&&) = default;
  Encoder(const Encoder&) = delete;
  Encoder& operator=(const Encoder&) = delete;
  ~Encoder() = default;

  void save(State& state) const;

  /// Admits new values. `batch` has the columns of `columns()`, in order.
  EncodedBatch update(const TextBatch& batch);
  [[nodiscard]] EncodedBatch lookup(const TextBatch& batch) const;

  /// Turns into unknowns the values that were evicted after `update` encoded these rows.
  void forget_evicted(Rows& rows) const;

  /// Forgets a column. Rows keep their layout, so those already encoded stay good.
  void leave_out(const std::string& name);

  [[nodiscard]] const std::vector<Column>& columns() const { return columns_; }
  [[nodiscard]] std::int64_t width() const { return width_; }

 private:
  template <class FindRows>
  EncodedBatch encode(const TextBatch& batch, const FindRows& find_rows) const;

  std::vector<Column> columns_;
  std::int64_t width_ = kFirstColumnSlot;
  Word updates_ = 0;
};

}  // namespace hotrow::trainer
