#include "trainer/bucket_bags.h"

#include <algorithm>

namespace hotrow::trainer {

std::int32_t BucketBags::add_column(const Buckets& buckets) {
  // A column with few values runs out of buckets: finer levels would repeat a coarser one.
  std::vector<int> levels;
  for (int level = 0; level < std::ssize(Buckets::kResolutions); ++level) {
    const auto repeats = [&](int other) { return buckets.size(other) == buckets.size(level); };
    if (std::ranges::none_of(levels, repeats)) levels.push_back(level);
  }
  const auto first = static_cast<std::int32_t>(starts_.size() - 1);
  for (std::int32_t span = 0; span < buckets.spans(); ++span) {
    std::int64_t start = rows_;
    for (const int level : levels) {
      ids_.push_back(static_cast<std::int32_t>(start + buckets(span, level)));
      start += buckets.size(level);
    }
    starts_.push_back(static_cast<std::int32_t>(ids_.size()));
  }
  for (const int level : levels) rows_ += buckets.size(level);
  return first;
}

void BucketBags::group(Batch& batch) const {
  batch.bag_of_span.resize(starts_.size(), -1);
  batch.span_of_bag.resize(starts_.size());
  std::int32_t bags = 0;
  for (std::int32_t& cell : batch.cells) {
    // No branch: which cells come first in their span cannot be predicted.
    std::int32_t& bag = batch.bag_of_span[cell];
    const auto is_new = static_cast<std::int32_t>(bag < 0);
    batch.span_of_bag[bags] = cell;
    bag += is_new * (bags + 1);
    bags += is_new;
    cell = bag;
  }
  batch.ids.clear();
  batch.offsets.assign(1, 0);
  for (const std::int32_t span : std::span(batch.span_of_bag).first(bags)) {
    batch.bag_of_span[span] = -1;
    for (std::int32_t at = starts_[span]; at < starts_[span + 1]; ++at)
      batch.ids.push_back(ids_[at]);
    batch.offsets.push_back(std::ssize(batch.ids));
  }
}

}  // namespace hotrow::trainer
