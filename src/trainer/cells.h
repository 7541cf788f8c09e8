// What the text of one cell means. Saved models depend on the keys that are made here.
#pragma once

#include <cstdint>
#include <string_view>

namespace hotrow::trainer {

/// Without the white space around it.
std::string_view trim(std::string_view cell);

struct Number {
  enum class Form : std::uint8_t {
    kPlain,
    kCode,     ///< Digits that a float would spoil: 007, 12345e67, or more than 15 of them.
    kMissing,  ///< Blank, NA, ?, null, nan, inf and the like.
    kText,
  };
  Form form = Form::kText;
  double value = 0;  ///< Only for kPlain and kCode.
};

/// Reads a trimmed cell. `decimal_comma` only settles the forms that have two readings.
Number parse_number(std::string_view cell, bool decimal_comma);

/// The category of a trimmed cell. 1 and 1.0 are the same; 007 and 7 are not.
std::string_view category_name(std::string_view cell);

/// The key of a cell in a column of whole numbers, given what `parse_number` made of it: the
/// bits of its number as a double, or else the hash of its category.
std::uint64_t number_key(std::string_view cell, const Number& number);

}  // namespace hotrow::trainer
