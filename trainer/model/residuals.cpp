#include "trainer/model/residuals.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/model/scoring.h"

namespace hotrow::trainer {

Residuals::Residuals(const Model& model, Pass& sample, const std::vector<std::string>& terms,
                     double shrink)
    : shrink_(static_cast<float>(shrink)) {
  std::vector<std::int64_t> places;
  for (const std::string& name : terms) {
    places.push_back(model.features().term_named(name));
    if (model.features().terms()[places.back()].is_bag) throw ValueError(name + " holds lists");
  }
  const Loss& loss = model.loss();
  std::vector<std::vector<Word>> ids(terms.size());
  double squares = 0;
  score(model, sample, true, {}, [&](const Batch& piece, std::span<const float> scores) {
    for (std::int64_t row = 0; row < piece.size(); ++row) {
      const float guess = std::visit([&](const auto& own) { return own.guess(scores[row]); }, loss);
      errors_.push_back({guess - target_of(loss, piece.labels[row]), guess * (1 - guess)});
      squares += errors_.back().gradient * errors_.back().gradient;
    }
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::vector<Word>& words = piece.columns[places[i]].words;
      ids[i].insert(ids[i].end(), words.begin(), words.end());
    }
  });
  if (std::holds_alternative<SquaredError>(loss)) {
    // As the errors of an even coin, so that gains mean the same for both tasks.
    const auto deviation =
        static_cast<float>(std::sqrt(squares / static_cast<double>(errors_.size())) + 1e-12);
    for (Error& error : errors_) error = {error.gradient / (2 * deviation), 0.25F};
  }

  std::vector<Grouping> groupings(terms.size());
  parallel_tasks(std::ssize(terms), get_num_threads(),
                 [&](std::int64_t i, int) { groupings[i] = group(std::exchange(ids[i], {})); });
  for (std::size_t i = 0; i < terms.size(); ++i) groupings_[terms[i]] = std::move(groupings[i]);
}

// A counting sort; groups are numbered as they first appear.
Residuals::Grouping Residuals::group(const std::vector<Word>& ids) {
  Grouping grouping{std::vector<Word>(ids.size()), {0}, {}};
  auto& [order, starts, groups] = grouping;
  Word rows = 0;
  for (const Word id : ids) rows = std::max(rows, row_of(id) + 1);
  std::vector<Word> numbers(rows);
  for (const Word id : ids) {
    Word& number = numbers[row_of(id)];
    if (number == 0) {
      number = starts.size();
      starts.push_back(0);
    }
    ++starts[number];
    groups.push_back(number - 1);
  }
  Word total = 0;
  for (Word& start : starts) total += std::exchange(start, total);
  for (Word row = 0; row < ids.size(); ++row) order[starts[groups[row] + 1]++] = row;
  return grouping;
}

// Within one group of the first term, a cell is a group of the second.
Gain Residuals::gain(const Grouping& first, const Grouping& second) const {
  struct Cell {
    float gradient;
    float curvature;
    float agreement;  // The sum of the products of two rows' gradients.
    float variance;   // What that would have, were the gradients noise.
  };
  std::vector<Cell> cells(second.starts.size());
  std::vector<Word> touched(cells.size() + 1);
  Gain total;
  for (std::size_t group = 0; group + 1 < first.starts.size(); ++group) {
    Word* last = touched.data();
    for (Word at = first.starts[group]; at < first.starts[group + 1]; ++at) {
      const Word row = first.order[at];
      const auto [gradient, curvature] = errors_[row];
      Cell& cell = cells[*last = second.groups[row]];
      last += static_cast<int>(cell.curvature == 0);
      cell.agreement += cell.gradient * gradient;
      cell.variance += cell.curvature * curvature;
      cell.gradient += gradient;
      cell.curvature += curvature + 1e-9F;
    }
    for (const Word at : std::span(touched.data(), last)) {
      const Cell cell = std::exchange(cells[at], {});
      const float weight = 1 / (cell.curvature + shrink_);
      total.gain += cell.agreement * weight;
      total.spread += cell.variance * weight * weight;
    }
    total.cells += last - touched.data();
  }
  total.spread = std::sqrt(total.spread);
  return total;
}

std::vector<Gain> Residuals::gains(const CrossSpecs& pairs) const {
  std::vector<Gain> all(pairs.size());
  parallel_for(std::ssize(pairs), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      all[i] = gain(groupings_.at(pairs[i].first), groupings_.at(pairs[i].second));
    }
  });
  return all;
}

}  // namespace hotrow::trainer
