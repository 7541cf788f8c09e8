#include "trainer/shuffler.h"

#include <algorithm>
#include <utility>

#include "common/hash.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kWindowWords = std::int64_t{4} << 20;
constexpr std::int64_t kLeastWindowBlocks = 64;
constexpr std::size_t kRowsAhead = 8;

// std::shuffle differs between standard libraries.
void shuffle(auto& items, std::uint64_t seed) {
  for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[mix64(seed, i) % i]);
}

}  // namespace

Shuffler::Shuffler(const RowStore& store, std::vector<std::int64_t> blocks, std::uint64_t seed)
    : store_(&store), blocks_(std::move(blocks)), seed_(seed) {
  shuffle(blocks_, seed_);
}

bool Shuffler::next(std::int64_t count, Rows& out) {
  out.width = store_->width();
  out.words.clear();
  for (; count > 0 && !(order_.empty() && blocks_.empty()); --count) {
    if (order_.empty()) fill_window();
    if (order_.size() > kRowsAhead) {
      const Word* ahead = order_[order_.size() - 1 - kRowsAhead];
      for (std::int64_t at = 0; at < out.width; at += 16) __builtin_prefetch(ahead + at);
      __builtin_prefetch(ahead + out.width - 1);
    }
    out.append({order_.back(), order_.back() + out.width});
    order_.pop_back();
  }
  return !out.words.empty();
}

void Shuffler::fill_window() {
  const std::int64_t most =
      std::max(kLeastWindowBlocks, kWindowWords / (RowStore::kBlockRows * store_->width()));
  // Equal windows: a last one of a few blocks would end the pass on one stretch of the file.
  const std::int64_t windows = (std::ssize(blocks_) + most - 1) / most;
  buffers_.resize(std::ssize(blocks_) / windows);
  for (std::vector<Word>& buffer : buffers_) {
    const std::span<const Word> words = store_->read(blocks_.back(), buffer);
    blocks_.pop_back();
    for (std::size_t at = 0; at < words.size(); at += store_->width()) order_.push_back(&words[at]);
  }
  shuffle(order_, mix64(seed_, blocks_.size()));
}

}  // namespace hotrow::trainer
