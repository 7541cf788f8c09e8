// Turns encoded rows into ids: rows of the model's tables.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "trainer/features/buckets.h"
#include "trainer/features/encoder.h"
#include "trainer/features/pass.h"

namespace hotrow::trainer {

/// The names of each cross's two terms. A wider cross is a cross of an earlier one.
using CrossSpecs = std::vector<std::pair<std::string, std::string>>;

/// One part of a row's score: a column's value, its bucket at one resolution, or a cross.
struct Term {
  std::string name;          ///< values/COLUMN, buckets/RESOLUTION/COLUMN or crosses/NUMBER.
  Values* values = nullptr;  ///< Null for buckets.
  std::int64_t buckets = 0;
  bool is_main = false;  ///< Whether it stands for its column in factors and deep models.
  bool is_bag = false;
  bool is_local = true;  ///< Otherwise this rank has no weights for it, and only a column's codes.

  [[nodiscard]] std::int64_t rows() const { return values != nullptr ? values->rows() : buckets; }
  /// The height of this rank's tables for it.
  [[nodiscard]] std::int64_t local_rows() const { return is_local ? rows() : 1; }
};

/// The terms of a model, and how an encoded example gets its id in each.
class Features {
 public:
  /// Chooses buckets from `sample`, and has no crosses.
  Features(std::shared_ptr<Encoder> encoder, Pass& sample);
  /// The same buckets with other crosses, which know no values until `admit` has seen them.
  Features(const Features& other, const CrossSpecs& crosses);
  Features(std::shared_ptr<Encoder> encoder, const CrossSpecs& crosses, const Stored& stored);
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;
  ~Features() = default;

  void save(State& state, Use use) const;

  /// Counts and admits the combinations in `rows`, and finds all count buckets. Call it after the
  /// encoder has seen new rows.
  void admit(Pass& rows);

  /// Fills `ids` with an encoded column for each term. `counted`: whether the vocabularies counted
  /// these rows.
  void operator()(const Slice& rows, bool counted, Batch& ids) const;

  [[nodiscard]] std::span<const Term> terms() const { return terms_; }
  [[nodiscard]] std::int64_t term_named(const std::string& name) const;
  [[nodiscard]] const Encoder& encoder() const { return *encoder_; }
  [[nodiscard]] const ColumnShards& shards() const { return encoder_->shards(); }

 private:
  struct ValueSource {
    std::int64_t at;  ///< Its encoded column
    std::int64_t term;
  };
  struct NumberSource {
    std::string name;
    std::int64_t at;  ///< Its encoded column
    bool is_local;
    Part part;
    Buckets buckets;
    std::vector<std::pair<int, std::int64_t>> level_terms = {};
  };
  struct Cross {
    std::int64_t first;
    std::int64_t second;
    std::int64_t term;
    Values values;
  };

  void lay_out(const CrossSpecs& crosses);
  void add_crosses(const CrossSpecs& crosses);
  void add_buckets(NumberSource& number);
  void column_codes(const Slice& rows, Batch& codes) const;
  void cross_keys(const Cross& cross, const Batch& codes, std::vector<std::uint64_t>& keys) const;

  std::shared_ptr<Encoder> encoder_;
  Budget budget_;
  std::vector<ValueSource> values_;
  std::vector<NumberSource> numbers_;
  std::deque<Cross> crosses_;
  std::vector<Term> terms_;
};

}  // namespace hotrow::trainer
