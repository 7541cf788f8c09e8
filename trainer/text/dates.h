// The date and time that a cell spells. Saved models depend on it.
#pragma once

#include <chrono>
#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

namespace hotrow::trainer {

/// How to read 01/02/2024. With `kUnknown`, a cell that has two readings has none.
enum class DateOrder : std::uint8_t { kUnknown, kDayFirst, kMonthFirst };

/// From a column's format: "dmy", "mdy" or anything else.
DateOrder date_order_named(std::string_view format);

/// A date, a time of day, or both, on the clock of whoever wrote it: a zone is not applied.
struct DateTime {
  std::optional<std::chrono::year_month_day> date;
  std::optional<int> minutes;  ///< Since midnight. A date alone has 0.

  auto operator<=>(const DateTime&) const = default;
};

/// Reads a trimmed cell. Digits alone are 20240131, 20240131123000, or Unix time in seconds to
/// nanoseconds.
std::optional<DateTime> parse_date(std::string_view cell, DateOrder order);

}  // namespace hotrow::trainer
