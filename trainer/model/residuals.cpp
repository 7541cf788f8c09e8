#include "trainer/model/residuals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"
#include "trainer/model/scoring.h"

namespace hotrow::trainer {
namespace {

constexpr std::size_t kMostClassesJudged = 8;

std::vector<std::size_t> commonest_classes(std::span<const float> priors) {
  std::vector<std::size_t> classes(priors.size());
  std::iota(classes.begin(), classes.end(), 0);
  std::ranges::sort(classes, {}, [&](std::size_t k) { return std::pair(-priors[k], k); });
  classes.resize(std::min(classes.size(), kMostClassesJudged));
  return classes;
}

}  // namespace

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
  const std::vector<std::size_t> judged = commonest_classes(priors_of(loss));
  errors_.resize(judged.size());
  std::vector<float> weights;
  score(model, sample, true, {}, [&](const Batch& piece, std::span<const float> scores) {
    std::vector<float> gradients(scores.begin(), scores.end());
    std::vector<float> targets;
    targets.reserve(piece.labels.size());
    for (const double label : piece.labels) targets.push_back(target_of(loss, label));
    to_gradients(loss, gradients, targets, {});
    for (std::size_t i = 0; i < judged.size(); ++i) {
      for (std::int64_t row = 0; row < piece.size(); ++row) {
        const float gradient = gradients[(row * model.width()) + judged[i]];
        const float size = std::abs(gradient);  // A class's probability, or 1 less that.
        errors_[i].push_back({gradient, size * (1 - size)});
      }
    }
    weights.insert(weights.end(), piece.weights.begin(), piece.weights.end());
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::vector<Word>& words = piece.columns[places[i]].words;
      ids[i].insert(ids[i].end(), words.begin(), words.end());
    }
  });
  standardize(std::holds_alternative<SquaredError>(loss), weights);

  std::vector<Grouping> groupings(terms.size());
  parallel_tasks(std::ssize(terms), get_num_threads(),
                 [&](std::int64_t i, int) { groupings[i] = group(std::exchange(ids[i], {})); });
  for (std::size_t i = 0; i < terms.size(); ++i) groupings_[terms[i]] = std::move(groupings[i]);
}

// So that gains mean the same for every task, and for any unit of the weights.
void Residuals::standardize(bool is_amount, std::span<const float> weights) {
  const auto rows = static_cast<double>(errors_[0].size());
  const double mean_weight = std::accumulate(weights.begin(), weights.end(), 0.0) / rows;
  for (std::vector<Error>& errors : errors_) {
    if (is_amount) {  // As the errors of an even coin.
      double squares = 0;
      for (const Error& error : errors) squares += error.gradient * error.gradient;
      const auto deviation = static_cast<float>(std::sqrt(squares / rows) + 1e-12);
      for (Error& error : errors) error = {error.gradient / (2 * deviation), 0.25F};
    }
    for (std::size_t row = 0; row < weights.size(); ++row) {
      // The curvature stands for the gradient's variance, which grows as the weight's square.
      const auto weight = static_cast<float>(weights[row] / mean_weight);
      errors[row] = {errors[row].gradient * weight, errors[row].curvature * weight * weight};
    }
  }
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
Gain Residuals::gain(std::span<const Error> errors, const Grouping& first,
                     const Grouping& second) const {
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
      const auto [gradient, curvature] = errors[row];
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
      for (const std::vector<Error>& errors : errors_) {
        const Gain own =
            gain(errors, groupings_.at(pairs[i].first), groupings_.at(pairs[i].second));
        all[i] = {all[i].gain + own.gain, std::hypot(all[i].spread, own.spread), own.cells};
      }
    }
  });
  return all;
}

}  // namespace hotrow::trainer
