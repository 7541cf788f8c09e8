#include <ranges>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {
namespace {

/// A batch's features as the kernels read them, and the split of their bags among threads.
class BagWork {
 public:
  BagWork(const Backend& device, std::span<const Feature> features, const BagList& bags)
      : bags_(bags), id_count_(bags.offsets[bags.batch * std::ssize(features)]) {
    std::int64_t widest = 0;
    for (const Feature& feature : features) {
      const ConstView& table = *feature.table;
      FeatureBags own{
          .table = {table.data(), table.dtype(), feature.bits, feature.width, table.strides()[0]},
          .bags = bags,
          .skip = feature.skip};
      own.bags.offsets += std::ssize(features_) * bags.batch;
      if (!table.is_contiguous(1)) read_from_copy(device, table, own);
      features_.push_back(own);
      widest = std::max(widest, table.dim(1) * size_of(table.dtype()));
    }
    grain_ = row_grain(widest);
  }

  /// Calls `body(number, feature, first, last)` on ranges of one feature's bags.
  template <class Body>
  void for_each_range(const Body& body) const {
    // A bag costs its ids, and about one more for its own row.
    const std::int64_t count = bags_.batch * std::ssize(features_);
    const std::int64_t cost = bags_.offsets[count] + count;
    const auto bag_at = [&](std::int64_t spent) {
      return *std::ranges::partition_point(
          std::views::iota(std::int64_t{0}, count + 1),
          [&](auto bag) { return bags_.offsets[bag] + bag < spent; });
    };
    parallel_for(cost, grain_, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t bag = bag_at(begin), stop = bag_at(end); bag < stop;) {
        const std::int64_t number = bag / bags_.batch;
        const std::int64_t first = bag % bags_.batch;
        const std::int64_t last = std::min(bags_.batch, first + stop - bag);
        body(number, features_[number], first, last);
        bag += last - first;
      }
    });
  }

 private:
  /// The kernels need rows without gaps, so the rows that this feature names are copied.
  void read_from_copy(const Backend& device, const ConstView& table, FeatureBags& own) {
    const std::int64_t begin = own.bags.offsets[0];
    const std::int64_t count = own.bags.offsets[bags_.batch] - begin;
    const std::int64_t row_bytes = table.dim(1) * size_of(table.dtype());
    std::byte* rows = copies_.emplace_back((count + 1) * row_bytes).data();
    device.gather(table, 0, Ids(bags_.ids + begin, count),
                  {rows, table.dtype(), {count, table.dim(1)}});
    if (copy_ids_.data() == nullptr) copy_ids_ = Scratch<std::int64_t>(id_count_);
    for (std::int64_t i = 0; i < count; ++i) {
      copy_ids_[begin + i] = bags_.ids[begin + i] == own.skip ? count : i;
    }
    own.table.data = rows;
    own.table.stride = row_bytes;
    own.bags.ids = copy_ids_.data();
    own.skip = count;
  }

  BagList bags_;
  std::int64_t id_count_;
  std::vector<FeatureBags> features_;
  std::vector<Buffer> copies_;
  Scratch<std::int64_t> copy_ids_;
  std::int64_t grain_ = 0;
};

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

}  // namespace

void CpuBackend::pool(std::span<const Feature> features, const BagList& bags,
                      const View& out) const {
  if (out.size() == 0) return;
  const auto kernel = kernels().pool_bags;
  const std::int64_t element = size_of(out.dtype());
  BagWork(*this, features, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    kernel(feature, first, last,
           {out.data() + (features[f].column * element), out.dtype(), out.dim(1) * element});
  });
}

void CpuBackend::spread_bags(std::span<const Feature> features,
                             std::span<const Placement> placements, const BagList& bags,
                             const Spread& spread) const {
  const Kernels& kernel = kernels();
  std::vector<Feature> read(features.begin(), features.end());
  // Only a maximum reads the tables.
  const ConstView unread(nullptr, spread.dtype, {0, 0});
  if (spread.winners == nullptr) {
    for (Feature& feature : read) feature.table = &unread;
  }
  BagWork(*this, read, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    const std::int64_t* offsets = feature.bags.offsets;
    const std::int64_t to_table = placements[f].in_table - offsets[0];
    const std::int64_t shift = placements[f].table_start + to_table;
    const std::int64_t column = features[f].column;
    const std::int64_t pitch = spread.row_pitch;
    std::int64_t* to = spread.offsets;
    for (std::int64_t bag = first; bag < last; ++bag) {
      std::fill(to + (offsets[bag] + shift), to + (offsets[bag + 1] + shift),
                (bag * pitch) + column);
    }
    if (spread.ids != nullptr) {
      std::copy(bags.ids + offsets[first], bags.ids + offsets[last],
                spread.ids + (offsets[first] + shift));
    }
    if (spread.scales != nullptr && spread.dtype == DType::kFloat64) {
      spread_scales(feature, first, last, shift, reinterpret_cast<double*>(spread.scales));
    } else if (spread.scales != nullptr) {
      spread_scales(feature, first, last, shift, reinterpret_cast<float*>(spread.scales));
    }
    if (spread.winners != nullptr) {
      kernel.find_winners(feature, first, last, to_table, spread.winners + column, pitch);
    }
  });
}

void CpuBackend::dot_bags(std::span<const Feature> features, const BagList& bags,
                          const ConstView& grad, const View& out) const {
  const auto kernel = kernels().dot_bags;
  const std::int64_t element = size_of(grad.dtype());
  BagWork(*this, features, bags).for_each_range([&](auto f, auto& feature, auto first, auto last) {
    kernel(feature, first, last, grad.data() + (features[f].column * element),
           grad.dim(1) * element, out.data());
  });
}

}  // namespace hotrow::cpu
