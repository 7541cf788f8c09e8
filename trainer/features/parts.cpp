#include "trainer/features/parts.h"

#include <charconv>
#include <memory>

#include "hotrow/error.h"
#include "trainer/text/vectors.h"

namespace hotrow::trainer {

std::vector<PartSpec> parts_of(const ColumnSpec& column) {
  const auto& [name, kind, format] = column;
  if (kind == Kind::kText) {
    return {{name + ":words", Kind::kMulti, Part::kWords},
            {name + ":pairs", Kind::kMulti, Part::kPairs},
            {name + ":stems", Kind::kMulti, Part::kStems},
            {name, Kind::kCategorical, Part::kWhole}};
  }
  if (kind == Kind::kDate) {
    return {{name + ":year", Kind::kNumeric, Part::kYear},
            {name + ":month", Kind::kCategorical, Part::kMonth},
            {name + ":day", Kind::kNumeric, Part::kDay},
            {name + ":weekday", Kind::kCategorical, Part::kWeekday},
            {name + ":hour", Kind::kCategorical, Part::kHour},
            {name + ":time", Kind::kNumeric, Part::kTime},
            {name, Kind::kCategorical, Part::kMoment}};
  }
  if (kind == Kind::kMulti && format.empty()) {
    throw ValueError("the column '" + name + "' holds lists, but has no separator");
  }
  if (kind != Kind::kVector) return {{name, kind, Part::kWhole}};

  std::size_t length = 0;
  std::from_chars(std::to_address(format.begin()), std::to_address(format.end()), length);
  if (length == 0 || length > kLongestVector) {
    throw ValueError("the column '" + name + "' holds vectors, but has no length from 1 to " +
                     std::to_string(kLongestVector));
  }
  std::vector<PartSpec> parts;
  parts.reserve(length);
  for (std::size_t i = 0; i < length; ++i) {
    parts.push_back({name + ":" + std::to_string(i), Kind::kNumeric, Part::kElement});
  }
  return parts;
}

}  // namespace hotrow::trainer
