// Turns encoded rows into ids: rows of the model's tables.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "hotrow/ngram.h"
#include "trainer/buckets.h"
#include "trainer/dictionary.h"
#include "trainer/encoder.h"
#include "trainer/rows.h"
#include "trainer/state.h"

namespace hotrow::trainer {

/// The names of each cross's columns.
using CrossSpecs = std::vector<std::vector<std::string>>;

/// A row has one id in each *field*: a column's value, its bucket at one resolution, a cross, or
/// the bias. The *main* fields, which come first, are those that crosses and factors use.
class Features {
 public:
  /// Chooses buckets from `sample`. Crosses know no values until `admit` has seen them.
  Features(const Encoder& encoder, const CrossSpecs& crosses, const Rows& sample);
  Features(const Encoder& encoder, const CrossSpecs& crosses, State& state);
  void save(State& state) const;

  /// Gives a table row to each combination of values in `rows`. Earlier ids become void.
  void admit(const Rows& rows);

  /// Replaces `ids` with `[rows, fields]` ids.
  void operator()(const Rows& rows, std::vector<std::int32_t>& ids) const;

  [[nodiscard]] std::int64_t fields() const { return std::ssize(sizes_); }
  [[nodiscard]] std::int64_t main_fields() const { return main_fields_; }
  /// The number of ids in the first `count` fields.
  [[nodiscard]] std::int64_t ids_in(std::int64_t count) const { return starts_[count]; }

 private:
  struct ValueField {
    std::int64_t slot;
    std::int64_t field;
  };
  struct LevelField {
    int level;
    std::int64_t field;
  };
  struct NumberFields {
    std::string name;
    std::int64_t slot;
    Buckets buckets;
    std::vector<LevelField> levels;
  };
  struct CrossField {
    NGramEncoder encoder;
    Dictionary values;
    std::int64_t field;
  };

  void lay_out(const Encoder& encoder, const CrossSpecs& crosses);
  std::int64_t add_field(std::int64_t size);
  void add_cross(const std::vector<std::int64_t>& fields);
  void number_fields();
  void column_codes(const Rows& rows, std::int64_t begin, std::span<std::int32_t> codes) const;
  void cross_keys(const CrossField& cross, std::span<const std::int32_t> codes,
                  std::span<std::uint64_t> keys) const;

  std::vector<ValueField> values_;
  std::vector<NumberFields> numbers_;
  std::vector<CrossField> crosses_;
  std::int64_t main_fields_ = 0;
  std::vector<std::int64_t> sizes_;
  std::vector<std::int32_t> starts_;  // An id is its field's start plus a code within the field.
};

}  // namespace hotrow::trainer
