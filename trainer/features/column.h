// One column of the input, or one part of it, and the values that have been met in it.
#pragma once

#include <cstdint>
#include <string>

#include "trainer/features/parts.h"
#include "trainer/features/spellings.h"
#include "trainer/features/values.h"
#include "trainer/text/kinds.h"

namespace hotrow::trainer {

struct Column {
  std::string name;
  Kind kind;  ///< A plain one.
  Part part;
  std::string format;  ///< That of its `ColumnSpec`.
  std::size_t input;   ///< The place of that among the specs.
  Values values;       ///< By `name_key`, or in an integer column by `number_key`.
  Spellings spellings = {};
  std::int64_t codes_at = 0;    ///< Holds codes, if `has_values()`.
  std::int64_t numbers_at = 0;  ///< Holds floats, NaN for missing, if `has_numbers()`.
  /// The first part of a vector reads this many parts, and the others none.
  std::int64_t elements = 0;
  bool is_local = true;   ///< Whether this rank owns it.
  bool left_out = false;  ///< It keeps its encoded column, but is no part of the model.

  [[nodiscard]] bool has_values() const { return kind != Kind::kNumeric; }
  [[nodiscard]] bool has_numbers() const {
    return kind == Kind::kNumeric || kind == Kind::kInteger;
  }
  [[nodiscard]] bool is_read() const { return is_local && !left_out; }
  [[nodiscard]] std::string values_name() const { return layout::kValues + name; }
};

/// What the user should hear about one column of one batch.
struct ColumnReport {
  std::int64_t unseen = 0;  ///< Cells with no value that the vocabulary has.
  std::int64_t texts = 0;   ///< Cells that are not of the column's kind, and count as missing.
  std::int64_t first_text_row = 0;
  Kind kind = Kind::kCategorical;
};

}  // namespace hotrow::trainer
