#include "trainer/shuffler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/hash.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kWindowWords = std::int64_t{4} << 20;
constexpr std::int64_t kLeastWindowBlocks = 64;

// std::shuffle differs between standard libraries.
void shuffle(std::vector<std::int64_t>& items, std::uint64_t seed) {
  for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[mix64(seed, i) % i]);
}

}  // namespace

Shuffler::Shuffler(const RowStore& store, std::vector<std::int64_t> blocks, std::uint64_t seed)
    : store_(&store), blocks_(std::move(blocks)), seed_(seed), window_{store.width(), {}} {
  shuffle(blocks_, seed_);
}

bool Shuffler::next(std::int64_t count, Rows& out) {
  out.width = window_.width;
  out.words.clear();
  for (; count > 0 && !(order_.empty() && blocks_.empty()); --count) {
    if (order_.empty()) fill_window();
    if (order_.size() > 4) {
      const std::span<const Word> ahead = window_[order_[order_.size() - 5]];
      for (std::size_t at = 0; at < ahead.size(); at += 16) __builtin_prefetch(&ahead[at]);
    }
    out.append(window_[order_.back()]);
    order_.pop_back();
  }
  return !out.words.empty();
}

void Shuffler::fill_window() {
  const std::int64_t most =
      std::max(kLeastWindowBlocks, kWindowWords / (RowStore::kBlockRows * window_.width));
  // Equal windows: a last one of a few blocks would end the pass on one stretch of the file.
  const std::int64_t windows = (std::ssize(blocks_) + most - 1) / most;
  window_.words.clear();
  for (std::int64_t count = std::ssize(blocks_) / windows; count > 0; --count) {
    store_->read(blocks_.back(), window_);
    blocks_.pop_back();
  }
  order_.resize(window_.size());
  std::iota(order_.begin(), order_.end(), 0);
  shuffle(order_, mix64(seed_, blocks_.size()));
}

}  // namespace hotrow::trainer
