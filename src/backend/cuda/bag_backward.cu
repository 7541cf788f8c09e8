// Points each id of a batch of bags at the gradient of its bag. Only the device knows where one
// table's ids end, so this is left to the kernel that writes the keys for the sort.
#include <numeric>

#include "backend/cuda/group.cuh"
#include "backend/cuda/rows.cuh"

namespace hotrow::cuda {
namespace {

std::int64_t common_unit(std::span<const Feature> features) {
  std::int64_t unit = 0;
  for (const Feature& feature : features) unit = std::gcd(unit, feature.width);
  return std::max<std::int64_t>(unit, 1);
}

/// Where a feature lies among the keys, and among the addends of a sample.
struct FeaturePlace {
  std::int64_t first_key;
  std::int64_t addend;
};

/// A thread takes each id, so that a long bag among short ones is no slower.
struct KeyBags {
  List<FeaturePlace> places;
  DeviceBags bags;
  Keyed keyed;
  std::uint64_t no_key;
  std::int64_t addends_each;  ///< For a sample
  float bags_for_an_id;
  std::int64_t* addend_numbers;
  void* shares;  ///< For a mean
  bool shares_are_double;

  __device__ void operator()(std::int64_t item, Team warp) const {
    const std::int64_t at = (item * kWarp) + warp.lane;
    const bool has_bag = at < bags.id_count && !bags.are_void();
    const std::int64_t bag = has_bag ? bag_of(at) : 0;
    if (has_bag) {
      key(at, bag);
    } else if (at < bags.id_count) {
      keyed.put(at, no_key, 0);
    }
    if (shares == nullptr) return;
    // The lane at a bag's start writes its shares, with the warp's help if it is long.
    const bool starts_bag = has_bag && bags.offsets[bag] == at;
    const bool is_long = starts_bag && bags.offsets[bag + 1] - at > kWarp;
    if (starts_bag && !is_long) share(bag, Team(0));
    // At most one long bag starts among a warp's ids.
    const std::int64_t long_bag = warp.sum(is_long ? bag + 1 : 0) - 1;
    if (long_bag >= 0) share(long_bag, warp);
  }

  /// Bags of one length are found at the first guess.
  __device__ std::int64_t bag_of(std::int64_t at) const {
    const std::int64_t last = bags.count() - 1;
    const auto guess = static_cast<std::int64_t>((static_cast<float>(at) + 0.5F) * bags_for_an_id);
    return partition_point_near(guess < last ? guess : last, 0, last,
                                [&](std::int64_t bag) { return bags.offsets[bag + 1] <= at; });
  }

  __device__ void key(std::int64_t at, std::int64_t bag) const {
    const std::int64_t id = bags.ids[at];
    const std::int64_t feature = bags.feature_of(bag);
    const Source& table = bags.features[feature];
    const FeaturePlace& place = places[feature];
    const std::int64_t addend = ((bag - (feature * bags.batch)) * addends_each) + place.addend;
    if (addend_numbers != nullptr) addend_numbers[at] = addend;
    keyed.put(at, place.first_key >= 0 && table.has(id) ? place.first_key + id : no_key,
              static_cast<std::uint32_t>(addend_numbers != nullptr ? at : addend));
    if (is_below(id, table.height)) return;
    report_ids(bags.reporter, bags.ids, at, at + 1, table.height, table.number);
  }

  /// For a mean, one over the number of the bag's ids that count.
  __device__ void share(std::int64_t bag, Team team) const {
    const Source& table = bags.features[bags.feature_of(bag)];
    const IdSpan ids = bags.span(bag);
    int size = 0;
#pragma unroll 4
    for (std::int64_t at = ids.begin + team.lane; at < ids.end; at += team.size) {
      size += static_cast<int>(table.has(bags.ids[at]));
    }
    size = table.mode == Pooling::kMean ? team.sum(size) : 1;
    const auto fill = [&](auto* to, auto count) {
      const auto each = count > 1 ? 1 / count : 1;
      for (std::int64_t at = ids.begin + team.lane; at < ids.end; at += team.size) to[at] = each;
    };
    shares_are_double ? fill(static_cast<double*>(shares), static_cast<double>(size))
                      : fill(static_cast<float*>(shares), static_cast<float>(size));
  }
};

/// For each column of each bag, the position of its largest entry.
struct FindWinners {
  DeviceBags bags;
  DType dtype;
  std::int64_t grad_width;
  std::int64_t* winners;

  __device__ void operator()(std::int64_t bag, Team team) const {
    const Source table = bags.features[bags.feature_of(bag)];
    if (table.mode != Pooling::kMax) return;
    const IdSpan ids = bags.span(bag);
    for (std::int64_t at = team.lane; at < table.width; at += team.size) {
      std::int64_t winner = -1;
      double best = 0;
      for (std::int64_t i = ids.begin; i < ids.end; ++i) {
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

void key_bags(const CudaBackend& device, const BagGradient& source,
              std::span<const std::int64_t> first_keys, RowGroups& groups) {
  const ConstView& grad = source.grad;
  const std::int64_t unit = common_unit(source.features);
  std::vector<FeaturePlace> listed;
  for (const Feature& feature : source.features) {
    listed.push_back({first_keys[feature.number], feature.column / unit});
  }
  const List<FeaturePlace> places(device, listed);
  const DeviceBags bags(device, source.features, source.bags);

  const bool has_means = any_pools_by(Pooling::kMean, source.features);
  const bool has_maxima = any_pools_by(Pooling::kMax, source.features);
  const bool needs_positions = bags.weights != nullptr || has_means || has_maxima ||
                               grad.size() / unit > std::int64_t{1} << 32;
  auto* addend_numbers = device.scratch<std::int64_t>(needs_positions ? bags.id_count : 0);
  auto* shares = device.scratch<std::byte>(has_means ? bags.id_count * size_of(grad.dtype()) : 0);
  for_each_team(device, divide_up(bags.id_count, kWarp), kWarp,
                KeyBags{places, bags, groups.sorted, groups.no_key, grad.dim(1) / unit,
                        static_cast<float>(bags.count()) / static_cast<float>(bags.id_count),
                        addend_numbers, shares, grad.dtype() == DType::kFloat64});
  groups.addend_numbers = addend_numbers;
  groups.scales = shares != nullptr ? shares : bags.weights;
  if (!has_maxima) return;
  auto* winners = device.scratch<std::int64_t>(grad.size());
  for_each_team(device, bags.count(), widest_of(source.features),
                FindWinners{bags, source.features.front().table->dtype(), grad.dim(1), winners});
  groups.winners = winners;
}

BagAddends CudaBackend::bag_backward(std::span<const Feature> features, std::int64_t tables,
                                     const BagList& bags, const ConstView& grad) const {
  const auto source =
      std::make_shared<const BagGradient>(BagGradient{features, tables, bags, grad});
  Addends addends{.data = grad.data(), .dtype = grad.dtype(), .offset_unit = common_unit(features)};
  BagAddends result{.tables = std::vector<RowAddends>(tables, {.addends = addends}),
                    .kept = {source}};
  for (const Feature& feature : features) {
    addends.width = feature.width;
    result.tables[feature.number] = {.ids = Ids(bags.ids, bags.id_count),
                                     .addends = addends,
                                     .bags = source.get(),
                                     .table = feature.number,
                                     .is_maximum = feature.mode == Pooling::kMax};
  }
  return result;
}

}  // namespace hotrow::cuda
