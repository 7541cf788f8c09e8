#include "ops/history.h"

#include <cmath>

#include <algorithm>
#include <limits>

namespace hotrow {
namespace {

constexpr double kTolerance = 1e-7;
constexpr double kNegligible = 1e-8;  // A term, against an ordinary step of the same rate
constexpr std::size_t kMostOpen = 1024;

/// Products of many steps would become denormal numbers, which some CPUs are slow with.
void extend(RowMap& map, const RowMap& step) {
  map = map.then(step);
  for (double* entry : {&map.ww, &map.wm, &map.mw, &map.mm, &map.vv}) {
    if (std::abs(*entry) < 1e-200) *entry = 0;
  }
}

}  // namespace

void History::reserve_step() {
  if (open_.size() == open_.capacity()) open_.reserve(open_.size() + (open_.size() / 4) + 4);
  if (steps_.size() < steps_.capacity()) return;
  const std::size_t room = steps_.size() + (steps_.size() / 4) + 4;
  gaps_.reserve(room + 1);
  blocks_.reserve((room / Gaps::kBlock) + 1);
  steps_.reserve(room);
}

void History::add(IdleStep step) {
  step.root_vv = std::sqrt(step.map.vv);
  open_.emplace_back();
  steps_.push_back(step);

  for (int block = 0; block < first_open_ / Gaps::kBlock; ++block) extend(blocks_[block], step.map);
  auto sums = open_.begin();
  for (std::int32_t stamp = first_open_; stamp < now(); ++stamp, ++sums) {
    Gap& gap = gaps_[stamp];
    extend(gap.map, step.map);
    sums->is_over = sums->is_over || !coasts_;
    if (sums->is_over) continue;
    gap.end = now();
    coast(step, *sums, gap);
  }
  gaps_.emplace_back();
  if (now() % Gaps::kBlock == 0) blocks_.emplace_back();

  if (std::ssize(open_) <= Gaps::kBlock) return;
  const auto end = open_.begin() + Gaps::kBlock;
  if (!std::ranges::all_of(open_.begin(), end, &Sums::is_over)) return;
  open_.erase(open_.begin(), end);
  first_open_ += Gaps::kBlock;
}

void History::coast(const IdleStep& step, Sums& sums, Gap& gap) {
  sums.root_vv *= step.root_vv;
  sums.is_over = gap.map.mm <= kNegligible * sums.root_vv;
  if (sums.root_vv < 1e-12) {
    // The terms span more than float32 can hold.
    gap.q[0] = gap.q[1] = 0;
    gap.least_root = std::numeric_limits<float>::infinity();
    return;
  }
  const double e = step.eps / sums.root_vv;
  double term = step.rate * gap.map.mm / (gap.map.ww * sums.root_vv);
  if (term == 0) return;
  if (sums.powers[0] == 0) sums.unit = sums.least_e = e;
  sums.least_e = std::min(sums.least_e, e);
  const double offset = (e / sums.unit) - 1;
  for (double& power : sums.powers) {
    power += term;
    term *= offset;
  }
  fit(sums, gap);
}

// The rule's points are the roots of the second orthogonal polynomial of the terms, `p`. Its error
// at `x` is the sum of `q * p(e)^2 / (x + e)`, over `p(-x)^2`.
void History::fit(const Sums& sums, Gap& gap) {
  const auto& [total, first, second, third, fourth] = sums.powers;
  const double share = 1 / total;
  const double mean = first * share;
  const double square = mean * mean;
  const double variance = (second * share) - square;
  const double centre = 1 + mean;
  if (variance < 1e-9 * centre * centre) {
    gap.q[0] = total;
    gap.q[1] = 0;
    gap.e[0] = gap.e[1] = sums.unit * centre;
    gap.least_root = 0;
    return;
  }
  const double skew = (third * share) - (mean * ((3 * variance) + square));
  const double kurtosis =
      (fourth * share) - (4 * mean * skew) - (square * ((6 * variance) + square));
  const double shift = skew / (2 * variance);
  const double radius = std::sqrt((shift * shift) + variance);
  const double least = sums.least_e / sums.unit;
  const double low = std::max(least, centre + shift - radius);
  const double high = centre + shift + radius;
  gap.q[1] = total * (radius - shift) / (2 * radius);
  gap.q[0] = total - gap.q[1];
  gap.e[0] = sums.unit * low;
  gap.e[1] = sums.unit * high;

  const double norm = kurtosis - (2 * shift * skew) - (variance * variance);
  const double needed = norm * centre / (least * kTolerance);  // Of `p(-x)^2`
  const double product = low * high;
  const bool always = needed <= product * product;
  gap.least_root = static_cast<float>(
      always ? 0 : sums.unit * (std::sqrt(std::sqrt(needed)) - std::sqrt(product)));
}

bool History::must_clear() const {
  return coasts_ && (open_.size() > kMostOpen || gaps_[first_open_].map.ww < 1e-100);
}

void History::clear() {
  steps_.clear();
  gaps_.assign(1, {});
  blocks_.assign(1, {});
  open_.assign(1, {});
  first_open_ = 0;
}

}  // namespace hotrow
