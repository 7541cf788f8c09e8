// Turns encoded rows into ids: rows of the model's tables.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hotrow/ngram.h"
#include "hotrow/vocabulary.h"
#include "trainer/bucket_bags.h"
#include "trainer/buckets.h"
#include "trainer/encoder.h"
#include "trainer/rows.h"
#include "trainer/state.h"

namespace hotrow::trainer {

/// The names of each cross's columns.
using CrossSpecs = std::vector<std::vector<std::string>>;

/// A column's value or its coarse bucket, a cross, or the bias. Fields share tables, since a step
/// pays for each table, however few ids it gets.
struct Field {
  std::string name;
  std::int64_t rows = 0;
  std::int64_t start = 0;  ///< An id is this plus a row of the field's vocabulary, or its bucket.
};

struct FeatureBatch {
  std::vector<std::int64_t> ids;  ///< `[fields, rows]`
  BucketBags::Batch buckets;      ///< Its cells are `[numeric columns, rows]`.
};

/// A row has one id in each field. The fields come in this order: coarse buckets, values, crosses,
/// bias.
class Features {
 public:
  /// Chooses buckets from `sample`. Crosses know no values until `admit` has seen them.
  Features(const Encoder& encoder, const CrossSpecs& crosses, const Rows& sample,
           const VocabularyOptions& limits);
  Features(const Encoder& encoder, const CrossSpecs& crosses, const Stored& stored);
  void save(State& state) const;

  /// Gives a table row to each combination of values in `rows`. Earlier ids become void.
  void admit(const Rows& rows);

  void operator()(const Rows& rows, FeatureBatch& batch) const;

  /// Coarse buckets and values, which crosses and factors use.
  [[nodiscard]] std::span<const Field> main_fields() const {
    return std::span(fields_).first(numbers_.size() + values_.size());
  }
  /// All but the buckets, whose weights lie in `bucket_table`.
  [[nodiscard]] std::span<const Field> weighted_fields() const {
    return std::span(fields_).subspan(numbers_.size());
  }
  [[nodiscard]] Field bucket_table() const { return {"buckets", bucket_bags_.rows()}; }

 private:
  struct ValueField {
    std::int64_t slot;
    std::int64_t field;
  };
  struct NumberField {  // Its field is its place in `numbers_`.
    std::string name;
    std::int64_t slot;
    Buckets buckets;
    std::int32_t first_span = 0;
  };
  struct CrossField {
    std::vector<std::int64_t> parts;  // Main fields.
    NGramEncoder encoder;
    Vocabulary values;
    std::int64_t field;

    [[nodiscard]] std::vector<std::int64_t> keys(std::span<const std::int64_t> ids,
                                                 std::int64_t count) const;
  };

  void lay_out(const Encoder& encoder, const CrossSpecs& crosses);
  std::int64_t add_field(std::string name, std::int64_t rows);
  void add_cross(const std::vector<std::int64_t>& parts);
  void number_fields();
  void column_ids(const Rows& rows, FeatureBatch& batch) const;

  std::vector<ValueField> values_;
  std::vector<NumberField> numbers_;
  std::vector<CrossField> crosses_;
  std::vector<Field> fields_;
  BucketBags bucket_bags_;
};

}  // namespace hotrow::trainer
