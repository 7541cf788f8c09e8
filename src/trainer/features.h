// Turns encoded rows into ids: rows of the model's tables.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "hotrow/ngram.h"
#include "hotrow/vocabulary.h"
#include "trainer/buckets.h"
#include "trainer/encoder.h"
#include "trainer/rows.h"
#include "trainer/state.h"

namespace hotrow::trainer {

/// The names of each cross's columns.
using CrossSpecs = std::vector<std::vector<std::string>>;

/// A column's value, its bucket at one resolution, a cross, or the bias. It has a table of its own,
/// whose rows are those of its vocabulary or its buckets.
struct Field {
  std::string name;
  std::int64_t rows = 0;
};

/// A row has one id in each field. The *main* fields, which come first, are those that crosses and
/// factors use.
class Features {
 public:
  /// Chooses buckets from `sample`. Crosses know no values until `admit` has seen them.
  Features(const Encoder& encoder, const CrossSpecs& crosses, const Rows& sample);
  Features(const Encoder& encoder, const CrossSpecs& crosses, const Stored& stored);
  void save(State& state) const;

  /// Gives a table row to each combination of values in `rows`.
  void admit(const Rows& rows);

  /// Replaces `ids` with `[fields, rows]` ids, the order in which `Tables` takes them.
  void operator()(const Rows& rows, std::vector<std::int32_t>& ids) const;

  [[nodiscard]] std::span<const Field> fields() const { return fields_; }
  [[nodiscard]] std::span<const Field> main_fields() const { return fields().first(main_fields_); }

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
    std::vector<std::int64_t> parts;  // Main fields.
    NGramEncoder encoder;
    Vocabulary values;
    std::int64_t field;

    [[nodiscard]] std::vector<std::int64_t> keys(std::span<const std::int32_t> ids,
                                                 std::int64_t count) const;
  };

  void lay_out(const Encoder& encoder, const CrossSpecs& crosses);
  std::int64_t add_field(std::string name, std::int64_t rows);
  void add_level(NumberFields& number, int level);
  void add_cross(const std::vector<std::int64_t>& parts);
  void size_crosses();
  void column_ids(const Rows& rows, std::vector<std::int32_t>& ids) const;

  std::vector<ValueField> values_;
  std::vector<NumberFields> numbers_;
  std::vector<CrossField> crosses_;
  std::vector<Field> fields_;
  std::size_t main_fields_ = 0;
};

}  // namespace hotrow::trainer
