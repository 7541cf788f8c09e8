#include "trainer/features/budget.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kMostRows = std::int64_t{1} << kRowBits;
constexpr std::int64_t kFewestWaiting = 16384;

// A step is small beside the budget and the half-life, which only act between steps.
std::int64_t choose_step(const Limits& limits, std::int64_t vocabularies) {
  const double rows =
      std::min(static_cast<double>(limits.max_values) / static_cast<double>(16 * vocabularies),
               limits.halflife.value_or(1e9) / 8);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<Word>(std::clamp<double>(rows, 8, Budget::kMostStepRows))));
}

// The vocabularies, their values and the keys of all ranks.
std::array<std::int64_t, 3> add_up(std::span<Values* const> own, std::int64_t keys,
                                   const ColumnShards& shards) {
  std::array<std::int64_t, 3> totals{std::ssize(own), 0, keys};
  for (const Values* values : own) totals[1] += values->rows() - 1;
  shards.sum(totals);
  return totals;
}

}  // namespace

Budget::Budget(const Limits& limits, std::int64_t vocabularies)
    : limits_(limits), step_rows_(choose_step(limits, std::max<std::int64_t>(vocabularies, 1))) {
  options_.min_count = limits.min_count;
  options_.max_rows = kMostRows;
  options_.pages = Pages::kSmallAtFirst;
  options_.max_waiting =
      std::max(kFewestWaiting, 2 * limits.max_values / std::max<std::int64_t>(vocabularies, 1));
  if (limits.halflife) options_.halflife = *limits.halflife / static_cast<double>(step_rows_);
}

bool Budget::has_room(std::span<Values* const> own, std::int64_t keys,
                      const ColumnShards& shards) const {
  const auto [vocabularies, held, all_keys] = add_up(own, keys, shards);
  return vocabularies == 0 || limits_.max_values - held - all_keys >= limits_.max_values / 16;
}

void Budget::enforce(std::span<Values* const> own, std::int64_t keys, const ColumnShards& shards) {
  if (spent_ || has_room(own, keys, shards)) return;
  const auto [vocabularies, held, all_keys] = add_up(own, keys, shards);
  const std::int64_t free = limits_.max_values - held;
  if (free < -vocabularies) {
    throw ValueError("--max-values is " + std::to_string(limits_.max_values) +
                     ", but the model already holds " + std::to_string(held));
  }

  spent_ = true;
  const auto is_small = [fair = limits_.max_values / vocabularies](const Values* values) {
    return values->rows() - 1 <= fair;
  };
  std::array<std::int64_t, 1> small{std::ranges::count_if(own, is_small)};
  shards.sum(small);
  const std::int64_t extra = std::max<std::int64_t>(free, 0) / std::max<std::int64_t>(small[0], 1);
  KeyMapOptions options = options_;
  options.halflife =
      limits_.halflife.value_or(limits_.max_values) / static_cast<double>(step_rows_);
  for (Values* values : own) {
    options.max_rows =
        std::clamp<std::int64_t>(values->rows() + (is_small(values) ? extra : 0), 2, kMostRows);
    values->set_options(options);
  }
}

}  // namespace hotrow::trainer
