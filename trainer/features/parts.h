// The parts that a date, a text or a vector is split into. Each is a column of a plain kind, so
// vocabularies, buckets, crosses and reports need to know of no others. Saved models depend on
// these.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/text/kinds.h"

namespace hotrow::trainer {

/// An input column. Its format is what separates the items of `Kind::kMulti`, the order of a
/// `Kind::kDate` ("dmy", "mdy" or none), the length of a `Kind::kVector`, or `kAnyCells`.
struct ColumnSpec {
  std::string name;
  Kind kind;
  std::string format;
};

/// The format of a `Kind::kInteger` in which text is a value too, and not a missing number.
inline constexpr auto kAnyCells = "any";

enum class Part : std::uint8_t {
  kWhole,
  // Of a text
  kWords,
  kPairs,
  kStems,
  // Of a date
  kYear,  ///< With its fraction, so that it holds the trend.
  kMonth,
  kDay,
  kWeekday,
  kHour,
  kTime,    ///< The hour with its fraction.
  kMoment,  ///< All of it, to the minute, however it was spelt.
  // Of a vector
  kElement,
};

struct PartSpec {
  std::string name;
  Kind kind;
  Part part;
};

/// A column of a plain kind is its own only part. The first part speaks for all in a report.
std::vector<PartSpec> parts_of(const ColumnSpec& column);

}  // namespace hotrow::trainer
