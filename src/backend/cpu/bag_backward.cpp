// Turns the gradient of pooled rows into addends for the rows of each table.
#include <numeric>

#include "backend/cpu/bag_work.h"

namespace hotrow::cpu {
namespace {

/// Each table's ids must lie together, so features that share one are brought side by side.
struct Placements {
  Placements(std::span<const Feature> features, std::int64_t tables, const BagList& bags)
      : table_starts(tables + 1) {
    for (const std::int64_t* offsets = bags.offsets; const Feature& feature : features) {
      std::int64_t& filled = table_starts[feature.number + 1];
      in_table.push_back(filled);
      filled += offsets[bags.batch] - offsets[0];
      offsets += bags.batch;
    }
    std::partial_sum(table_starts.begin(), table_starts.end(), table_starts.begin());
  }

  std::vector<std::int64_t> table_starts;
  std::vector<std::int64_t> in_table;  ///< For each feature
};

/// The arrays of `Addends`, for all tables, to be filled. Null ones are not wanted.
struct Spread {
  std::int64_t* ids;
  std::int64_t* offsets;
  std::byte* scales;
  std::int64_t* winners;
};

bool is_scaled(const BagList& bags, Pooling mode) {
  return bags.weights != nullptr || mode == Pooling::kMean;
}

/// Each id's factor: its weight, or one over the size of its bag.
template <class Real>
void spread_scales(const FeatureBags& feature, std::int64_t first, std::int64_t last,
                   std::int64_t shift, Real* scales) {
  const std::int64_t* offsets = feature.bags.offsets;
  if (feature.bags.weights != nullptr) {
    const auto* weights = static_cast<const Real*>(feature.bags.weights);
    std::copy(weights + offsets[first], weights + offsets[last], scales + (offsets[first] + shift));
    return;
  }
  for (std::int64_t bag = first; bag < last; ++bag) {
    const std::span ids(feature.bags.ids + offsets[bag], feature.bags.ids + offsets[bag + 1]);
    const auto size =
        std::max<std::int64_t>(1, std::ssize(ids) - std::ranges::count(ids, feature.skip));
    std::fill_n(scales + (offsets[bag] + shift), ids.size(), 1 / static_cast<Real>(size));
  }
}

void fill(const Backend& device, std::span<const Feature> features, const Placements& placements,
          const BagList& bags, const ConstView& grad, const Spread& spread) {
  std::vector<Feature> read(features.begin(), features.end());
  // Only a maximum reads the tables.
  const ConstView unread(nullptr, grad.dtype(), {0, 0});
  for (Feature& feature : read) {
    if (feature.mode != Pooling::kMax) feature.table = &unread;
  }
  BagWork(device, read, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    const std::int64_t* offsets = feature.bags.offsets;
    const std::int64_t to_table = placements.in_table[f] - offsets[0];
    const std::int64_t shift = placements.table_starts[features[f].number] + to_table;
    const std::int64_t column = features[f].column;
    const std::int64_t pitch = grad.dim(1);
    std::int64_t* to = spread.offsets;
    if (hold_one_each(offsets, first, last)) {
      to += offsets[first] + shift;
      for (std::int64_t bag = first; bag < last; ++bag) *to++ = (bag * pitch) + column;
    } else {
      for (std::int64_t bag = first; bag < last; ++bag) {
        std::fill(to + (offsets[bag] + shift), to + (offsets[bag + 1] + shift),
                  (bag * pitch) + column);
      }
    }
    if (spread.ids != nullptr) {
      std::copy(bags.ids + offsets[first], bags.ids + offsets[last],
                spread.ids + (offsets[first] + shift));
    }
    if (is_scaled(bags, feature.mode) && grad.dtype() == DType::kFloat64) {
      spread_scales(feature, first, last, shift, reinterpret_cast<double*>(spread.scales));
    } else if (is_scaled(bags, feature.mode)) {
      spread_scales(feature, first, last, shift, reinterpret_cast<float*>(spread.scales));
    }
    if (feature.mode == Pooling::kMax) {
      kernels().find_winners(feature, first, last, to_table, spread.winners + column, pitch);
    }
  });
}

}  // namespace

BagAddends CpuBackend::bag_backward(std::span<const Feature> features, std::int64_t tables,
                                    const BagList& bags, const ConstView& grad) const {
  BagAddends result{.tables = std::vector<RowAddends>(tables), .kept = {}};
  const auto keep = [&](std::int64_t bytes) {
    const Memory memory = allocate(bytes);
    result.kept.push_back(memory);
    return memory.get();
  };
  const auto integers = [&](std::int64_t count) {
    return reinterpret_cast<std::int64_t*>(keep(8 * count));
  };
  const std::int64_t scale_bytes = size_of(grad.dtype());
  const bool scaled = bags.weights != nullptr || any_pools_by(Pooling::kMean, features);
  const bool in_order = std::ranges::is_sorted(features, {}, &Feature::number);
  const Spread spread{
      .ids = in_order ? nullptr : integers(bags.id_count),
      .offsets = integers(bags.id_count),
      .scales = scaled ? keep(bags.id_count * scale_bytes) : nullptr,
      .winners = any_pools_by(Pooling::kMax, features) ? integers(grad.size()) : nullptr};
  const Placements placements(features, tables, bags);
  fill(*this, features, placements, bags, grad, spread);

  for (const Feature& feature : features) {
    const std::int64_t start = placements.table_starts[feature.number];
    const std::int64_t end = placements.table_starts[feature.number + 1];
    result.tables[feature.number] = {
        .ids = Ids((in_order ? bags.ids : spread.ids) + start, end - start),
        .addends = {.data = grad.data(),
                    .dtype = grad.dtype(),
                    .width = feature.width,
                    .offsets = spread.offsets + start,
                    .offset_limit = grad.size(),
                    .scales = is_scaled(bags, feature.mode) ? spread.scales + (start * scale_bytes)
                                                            : nullptr,
                    .winners = feature.mode == Pooling::kMax ? spread.winners : nullptr},
        .skip = feature.skip};
  }
  return result;
}

}  // namespace hotrow::cpu
