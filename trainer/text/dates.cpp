#include "trainer/text/dates.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

namespace hotrow::trainer {
namespace {

constexpr std::size_t kLongestDate = 128;
constexpr std::string_view kDigits = "0123456789";
constexpr std::array<std::string_view, 12> kMonthNames{
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdayNames{
    "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"};
constexpr std::array<std::string_view, 7> kFillerWords{"t", "at", "of", "st", "nd", "rd", "th"};
constexpr std::array<std::string_view, 12> kZoneAreas{
    "Africa/",    "America/", "Antarctica/", "Arctic/", "Asia/",    "Atlantic/",
    "Australia/", "Etc/",     "Europe/",     "Indian/", "Pacific/", "US/"};
constexpr std::array<std::string_view, 3> kCjkUnits{"\u5e74", "\u6708", "\u65e5"};

// From 1, or 0 if the word is not three or more letters of any of the names.
int place_among(std::string_view word, const auto& names) {
  const auto found = std::ranges::find_if(
      names, [&](std::string_view name) { return word.size() >= 3 && name.starts_with(word); });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

std::int64_t value_of_digits(std::string_view digits) {
  std::int64_t value = 0;
  for (const char digit : digits.substr(0, 18)) value = (value * 10) + (digit - '0');
  return value;
}

// Cuts a cell into the fields of a date and a time, and then gives each field its meaning.
class DateParser {
 public:
  explicit DateParser(std::string_view cell) : rest_(cell) {}

  std::optional<DateTime> parse(DateOrder order) {
    while (!rest_.empty()) {
      if (!read_next()) return std::nullopt;
    }
    if (count_ == 0 && month_ == 0 && minutes_) return DateTime{std::nullopt, minutes_};
    const auto date = arrange(order);
    if (!date || !date->ok()) return std::nullopt;
    return DateTime{date, minutes_.value_or(0)};
  }

 private:
  std::string_view take_any(std::string_view characters) {
    const std::string_view run = rest_.substr(0, rest_.find_first_not_of(characters));
    rest_.remove_prefix(run.size());
    return run;
  }

  std::string_view take_digits() {
    std::size_t size = 0;
    while (size < rest_.size() && rest_[size] >= '0' && rest_[size] <= '9') ++size;
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  [[nodiscard]] bool has_date() const { return count_ + (month_ != 0 ? 1 : 0) == 3; }

  // Europe/Oslo, [Europe/Oslo], or the brackets that JavaScript puts after an offset.
  [[nodiscard]] bool is_at_zone_name() const {
    if (!minutes_ || !has_date()) return false;
    if (rest_.starts_with('[')) return rest_.ends_with(']');
    if (rest_.starts_with('(')) return has_offset_ && rest_.ends_with(')');
    return std::ranges::any_of(kZoneAreas, [&](std::string_view area) {
      return rest_.starts_with(area) && rest_.find(' ') == rest_.npos;
    });
  }

  // A minus after a time may also be a dash within the date.
  [[nodiscard]] bool is_at_offset() const {
    if (!minutes_ || rest_[0] != '-') return minutes_ && rest_[0] == '+';
    const bool year_follows = rest_.find_first_of(kDigits, rest_.find(' ')) != rest_.npos;
    return count_ >= 2 || (count_ == 1 && month_ != 0 && !has_dashes_ && year_follows);
  }

  [[nodiscard]] bool is_at_am_or_pm() const {
    const std::string_view word = rest_.substr(rest_.starts_with(' ') ? 1 : 0, 2);
    return word == "AM" || word == "PM" || word == "am" || word == "pm";
  }

  bool read_next() {
    if (is_at_zone_name()) return take(rest_);
    if (const std::string_view digits = take_digits(); !digits.empty()) return read_number(digits);
    std::string word;
    for (; !rest_.empty() && (rest_[0] | 32) >= 'a' && (rest_[0] | 32) <= 'z';
         rest_.remove_prefix(1)) {
      word += static_cast<char>(rest_[0] | 32);
    }
    if (!word.empty()) return read_word(word);
    if (is_at_offset()) {
      rest_.remove_prefix(1);
      return has_offset_ = !take_any("0123456789:").empty();
    }
    if (take(".")) {
      has_dots_ = has_dots_ || count_ == 1;
      return true;
    }
    if (take("-") || take("/")) return has_dashes_ = true;
    return take(" ") || take(",") ||
           std::ranges::any_of(kCjkUnits, [&](std::string_view unit) { return take(unit); });
  }

  bool read_number(std::string_view digits) {
    const bool is_compact_time = count_ == 3 && (digits.size() == 4 || digits.size() == 6);
    if (!minutes_ && is_compact_time) return set_time(digits.substr(0, 2), digits.substr(2, 2));
    if (!minutes_ && has_date() && digits.size() <= 2 && is_at_am_or_pm()) {
      return set_time(digits, "00");
    }
    // A web server's log has a colon after the year.
    if (take(":") && digits.size() <= 2) {
      const std::string_view minute = take_digits();
      if (take(":") && take_digits().size() != 2) return false;
      if (rest_.find_first_of(kDigits) == 1 && (take(".") || take(","))) take_digits();
      return !minutes_ && set_time(digits, minute);
    }
    if (count_ == 0 && (digits.size() == 8 || digits.size() == 14) && digits >= "18" &&
        digits < "22") {
      fields_ = {digits.substr(0, 4), digits.substr(4, 2), digits.substr(6, 2)};
      count_ = 3;
      return digits.size() == 8 ||
             (!minutes_ && set_time(digits.substr(8, 2), digits.substr(10, 2)));
    }
    if (count_ == 3 || digits.size() == 3 || digits.size() > 4) return false;
    fields_[count_++] = digits;
    return true;
  }

  bool set_time(std::string_view hour, std::string_view minute) {
    minutes_ = static_cast<int>((value_of_digits(hour) * 60) + value_of_digits(minute));
    return minute.size() == 2 && value_of_digits(hour) < 24 && value_of_digits(minute) < 60;
  }

  bool read_word(std::string_view word) {
    if (minutes_ && (word == "am" || word == "pm" || word == "a" || word == "p")) {
      minutes_ = (*minutes_ % 720) + (word[0] == 'p' ? 720 : 0);
      return true;
    }
    if (const int month = place_among(word, kMonthNames); month != 0) {
      return std::exchange(month_, month) == 0;
    }
    const bool is_zone = minutes_ && word.size() <= 4;
    return is_zone || place_among(word, kWeekdayNames) != 0 ||
           std::ranges::find(kFillerWords, word) != kFillerWords.end();
  }

  [[nodiscard]] std::optional<std::chrono::year_month_day> arrange(DateOrder order) const {
    const auto& [a, b, c] = fields_;
    const std::int64_t first = value_of_digits(a);
    const std::int64_t second = value_of_digits(b);
    if (month_ != 0) {
      if (count_ == 1 && a.size() == 4) return date_of(a, month_, 1);
      if (count_ != 2) return std::nullopt;
      return a.size() == 4 ? date_of(a, month_, second) : date_of(b, month_, first);
    }
    if (count_ == 2 && has_dashes_ && a.size() == 4 && b.size() == 2) return date_of(a, second, 1);
    if (count_ != 3) return std::nullopt;
    if (a.size() == 4) return date_of(a, second, value_of_digits(c));
    // 1.2.10 is more likely a version, and 1 2 10 a list.
    const bool is_padded = has_dots_ && a.size() == 2 && b.size() == 2;
    if (c.size() != 4 && !has_dashes_ && !is_padded && !minutes_) return std::nullopt;
    if (order == DateOrder::kUnknown) {
      if (!has_dots_ && first != second && std::max(first, second) <= 12) return std::nullopt;
      order = second > 12 ? DateOrder::kMonthFirst : DateOrder::kDayFirst;
    }
    return order == DateOrder::kDayFirst ? date_of(c, second, first) : date_of(c, first, second);
  }

  static std::optional<std::chrono::year_month_day> date_of(std::string_view digits,
                                                            std::int64_t month, std::int64_t day) {
    if (digits.size() == 1 || month > 12 || day > 31) return std::nullopt;
    auto year = static_cast<int>(value_of_digits(digits));
    if (digits.size() == 2) year += year < 69 ? 2000 : 1900;  // As in POSIX
    return std::chrono::year(year) / static_cast<int>(month) / static_cast<int>(day);
  }

  std::string_view rest_;
  std::array<std::string_view, 3> fields_;  // The date's numbers, as they come.
  int count_ = 0;
  int month_ = 0;  // If it was a word.
  std::optional<int> minutes_;
  bool has_dots_ = false;
  bool has_dashes_ = false;
  bool has_offset_ = false;
};

// Seconds have 9 or 10 digits from 1973 to 2286, and each finer unit has three more.
std::optional<DateTime> parse_unix_time(std::string_view cell) {
  const std::size_t digits = std::min(cell.find_first_not_of(kDigits), cell.size());
  if (digits < 9 || digits > 19 || digits % 3 == 2) return std::nullopt;
  if (digits < cell.size() &&
      (cell[digits] != '.' || cell.find_first_not_of(kDigits, digits + 1) != cell.npos)) {
    return std::nullopt;
  }
  const std::int64_t minutes = value_of_digits(cell.substr(0, 9 + (digits % 3))) / 60;
  const std::chrono::sys_days day{std::chrono::days(minutes / 1440)};
  return DateTime{day, static_cast<int>(minutes % 1440)};
}

}  // namespace

DateOrder date_order_named(std::string_view format) {
  if (format == "dmy") return DateOrder::kDayFirst;
  return format == "mdy" ? DateOrder::kMonthFirst : DateOrder::kUnknown;
}

std::optional<DateTime> parse_date(std::string_view cell, DateOrder order) {
  if (cell.size() > kLongestDate) return std::nullopt;
  if (const auto time = parse_unix_time(cell)) return time;
  return DateParser(cell).parse(order);
}

}  // namespace hotrow::trainer
