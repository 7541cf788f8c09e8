// Turns the gradient of pooled rows into terms. Only the device knows where one table's ids end,
// so all tables share one list, in which each has a range of numbers.
#include <numeric>

#include "backend/cuda/rows.cuh"

namespace hotrow::cuda {
namespace {

template <class Real>
struct SpreadBags {
  List<Source> features;
  List<std::int64_t> first_ids;
  BagList bags;
  std::int64_t grad_width;
  std::int64_t* ids;
  std::int64_t* offsets;
  Real* shares;  ///< For a mean

  __device__ void operator()(std::int64_t bag, Team team) const {
    const std::int64_t number = bag / bags.batch;
    const Source table = features[number];
    const std::int64_t offset = ((bag - (number * bags.batch)) * grad_width) + table.column;
    const std::int64_t first = bags.offsets[bag] + team.lane;
    const std::int64_t end = bags.offsets[bag + 1];
    std::int64_t size = 0;
    for (std::int64_t i = first; i < end; i += team.size) {
      if (!table.has(bags.ids[i])) continue;
      ids[i] = first_ids[number] + bags.ids[i];
      offsets[i] = offset;
      ++size;
    }
    if (shares == nullptr) return;
    size = team.sum(size);
    for (std::int64_t i = first; i < end; i += team.size) {
      shares[i] = size > 1 ? 1 / static_cast<Real>(size) : 1;
    }
  }
};

/// For each column of each bag, the position of its largest entry.
struct FindWinners {
  List<Source> features;
  BagList bags;
  DType dtype;
  std::int64_t grad_width;
  std::int64_t* winners;

  __device__ void operator()(std::int64_t bag, Team team) const {
    const Source table = features[bag / bags.batch];
    for (std::int64_t at = team.lane; at < table.width; at += team.size) {
      std::int64_t winner = -1;
      double best = 0;
      for (std::int64_t i = bags.offsets[bag]; i < bags.offsets[bag + 1]; ++i) {
        if (!table.has(bags.ids[i])) continue;
        const double value = read_float(table.row(bags.ids[i]) + (at * table.column_stride), dtype);
        if (winner >= 0 && !beats(value, best)) continue;
        best = value;
        winner = i;
      }
      winners[(bag % bags.batch * grad_width) + table.column + at] = winner;
    }
  }
};

}  // namespace

BagTerms CudaBackend::spread_bags(std::span<const Feature> features, std::int64_t tables,
                                  const BagList& bags, const ConstView& grad) const {
  std::vector<std::int64_t> starts(tables + 1);
  for (const Feature& feature : features) starts[feature.number + 1] = feature.table->dim(0);
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::int64_t> first_ids;
  Terms terms{.data = grad.data(), .dtype = grad.dtype(), .scales = bags.weights};
  for (const Feature& feature : features) {
    first_ids.push_back(starts[feature.number]);
    terms.offset_unit = std::gcd(terms.offset_unit, feature.width);
  }

  const std::int64_t count = bags.batch * std::ssize(features);
  const List<Source> sources = sources_of(*this, features);
  auto* ids = scratch<std::int64_t>(bags.id_count);
  auto* offsets = scratch<std::int64_t>(bags.id_count);
  fill_bytes(ids, 0xFF, bags.id_count * 8);  // kNoId, for those that are in no bag
  terms.offsets = offsets;
  const auto spread = [&](auto real) {
    using Real = decltype(real);
    Real* shares = bags.mode == Pooling::kMean ? scratch<Real>(bags.id_count) : nullptr;
    if (shares != nullptr) terms.scales = shares;
    for_each_team(
        *this, count, bags.id_count / std::max<std::int64_t>(count, 1),
        SpreadBags<Real>{sources, {*this, first_ids}, bags, grad.dim(1), ids, offsets, shares});
  };
  grad.dtype() == DType::kFloat64 ? spread(double{}) : spread(float{});
  if (bags.mode == Pooling::kMax) {
    auto* winners = scratch<std::int64_t>(grad.size());
    for_each_team(
        *this, count, widest_of(features),
        FindWinners{sources, bags, features.front().table->dtype(), grad.dim(1), winners});
    terms.winners = winners;
  }

  BagTerms result{.tables = std::vector<RowTerms>(tables), .kept = {}};
  for (const Feature& feature : features) {
    terms.width = feature.width;
    result.tables[feature.number] = {Ids(ids, bags.id_count), terms, kNoId, starts[feature.number]};
  }
  return result;
}

}  // namespace hotrow::cuda
