// Splits the bags of a batch among threads.
#pragma once

#include <ranges>
#include <vector>

#include "backend/cpu/backend.h"
#include "runtime/parallel.h"

namespace hotrow::cpu {

/// Whether each of these bags holds one id.
inline bool hold_one_each(const std::int64_t* offsets, std::int64_t first, std::int64_t last) {
  if (offsets[last] - offsets[first] != last - first) return false;
  std::int64_t others = 0;
  for (std::int64_t bag = first; bag < last; ++bag) others |= offsets[bag + 1] - offsets[bag] - 1;
  return others == 0;
}

/// A batch's features as the kernels read them, and the split of their bags among threads.
class BagWork {
 public:
  BagWork(const Backend& device, std::span<const Feature> features, const BagList& bags)
      : bags_(bags) {
    std::int64_t widest = 0;
    for (const Feature& feature : features) {
      const ConstView& table = *feature.table;
      const std::int64_t stride = table.dim(1) == 0 ? 0 : stride_of(table, 0);  // Data may be null
      FeatureBags own{.table = {table.data(), table.dtype(), feature.bits, feature.width, stride,
                                is_beyond_cache(table.dim(0), stride)},
                      .bags = bags,
                      .skip = feature.skip,
                      .mode = feature.mode};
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
    if (copy_ids_.data() == nullptr) copy_ids_ = Scratch<std::int64_t>(bags_.id_count);
    for (std::int64_t i = 0; i < count; ++i) {
      copy_ids_[begin + i] = bags_.ids[begin + i] == own.skip ? count : i;
    }
    own.table.data = rows;
    own.table.stride = row_bytes;
    own.bags.ids = copy_ids_.data();
    own.skip = count;
  }

  BagList bags_;
  std::vector<FeatureBags> features_;
  std::vector<Buffer> copies_;
  Scratch<std::int64_t> copy_ids_;
  std::int64_t grain_ = 0;
};

}  // namespace hotrow::cpu
