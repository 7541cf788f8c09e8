#include "trainer/features/pass.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

#include "common/hash.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kWindowWords = std::int64_t{4} << 20;
constexpr std::int64_t kLeastWindowBlocks = 64;
constexpr std::int64_t kRowsToSelect = 16384;  // For each thread

// std::shuffle differs between standard libraries.
void shuffle(auto& items, std::uint64_t seed) {
  for (std::size_t i = items.size(); i > 1; --i) {
    std::swap(items[i - 1], items[(static_cast<__uint128_t>(mix64(seed, i)) * i) >> 64]);
  }
}

// Whether a row is selected. It compares whole numbers with no branch, since each pass asks about
// every stored row.
auto test_of(const Selection& selection) {
  const auto scaled = [](double share) {
    return static_cast<std::uint64_t>(std::ceil(std::clamp(share, 0.0, 1.0) * 0x1p53));
  };
  const std::uint64_t from = scaled(selection.from);
  const std::uint64_t width = std::max(scaled(selection.to), from) - from;
  return [=](std::int64_t row) {
    if (row >= selection.drawing) return selection.to >= 1;
    return (mix64(selection.seed, row) >> 11) - from < width;
  };
}

}  // namespace

std::int64_t Selection::count(std::int64_t rows) const {
  const auto has = test_of(*this);
  std::atomic<std::int64_t> selected = 0;
  parallel_for(rows, kRowsToSelect, [&](std::int64_t begin, std::int64_t end) {
    std::int64_t own = 0;
    for (std::int64_t row = begin; row < end; ++row) own += has(row) ? 1 : 0;
    selected += own;
  });
  return selected;
}

Pass::Pass(const RowStore& store, const Selection& selection, std::optional<std::uint64_t> seed,
           std::int64_t most_rows)
    : store_(&store),
      selection_(selection),
      seed_(seed),
      rows_left_(most_rows),
      blocks_(store.blocks()) {
  std::iota(blocks_.rbegin(), blocks_.rend(), 0);
  if (seed_) shuffle(blocks_, *seed_);
}

std::span<const Word* const> Pass::next(std::int64_t count) {
  while (given_ == std::ssize(window_) && !blocks_.empty() && rows_left_ > 0) fill_window();
  count = std::min({count, rows_left_, std::ssize(window_) - given_});
  rows_left_ -= count;
  given_ += count;
  return std::span(window_).subspan(given_ - count, count);
}

void Pass::skip(std::int64_t rows) {
  while (const auto skipped = std::ssize(next(rows))) rows -= skipped;
}

void Pass::fill_window() {
  const std::int64_t most =
      std::max(kLeastWindowBlocks, kWindowWords / (store_->words() / store_->blocks()));
  // Equal windows: a last one of a few blocks would end the pass on one stretch of the file.
  const std::int64_t windows = (std::ssize(blocks_) + most - 1) / most;
  buffers_.resize(std::ssize(blocks_) / windows);
  window_.resize(buffers_.size() * RowStore::kBlockRows);
  std::vector<std::span<const Word*>> selected(buffers_.size());
  parallel_for(std::ssize(buffers_), kRowsToSelect / RowStore::kBlockRows,
               [&, has = test_of(selection_)](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t i = begin; i < end; ++i) {
                   const std::int64_t block = blocks_.rbegin()[i];
                   const std::span<const Word> words = store_->read(block, buffers_[i]);
                   const Word** const first = &window_[i * RowStore::kBlockRows];
                   const Word** next = first;
                   std::int64_t row = block * RowStore::kBlockRows;
                   for (std::size_t at = 0; at < words.size(); at += store_->length(&words[at])) {
                     *next = &words[at];
                     next += has(row++) ? 1 : 0;
                   }
                   selected[i] = {first, next};
                 }
               });
  blocks_.resize(blocks_.size() - buffers_.size());
  const Word** next = window_.data();
  for (const auto rows : selected) {
    next = next == rows.data() ? next + rows.size() : std::ranges::copy(rows, next).out;
  }
  window_.resize(next - window_.data());
  given_ = 0;
  if (seed_) shuffle(window_, mix64(*seed_, blocks_.size()));
}

}  // namespace hotrow::trainer
