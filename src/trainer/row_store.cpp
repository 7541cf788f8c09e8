#include "trainer/row_store.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "common/hash.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kLabelWords = sizeof(double) / sizeof(Word);
// Few enough to stay in the first cache while each of their lanes is copied.
constexpr std::int64_t kTileRows = 32;

// Repeats pread or pwrite until all of `bytes` has moved.
void transfer(const auto& call, int file, auto bytes, std::int64_t offset) {
  while (!bytes.empty()) {
    const ssize_t moved = call(file, bytes.data(), bytes.size(), offset);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) {
      throw std::system_error(moved < 0 ? errno : EIO, std::generic_category(),
                              "cannot keep rows in a temporary file (TMPDIR chooses its folder)");
    }
    bytes = bytes.subspan(moved);
    offset += moved;
  }
}

}  // namespace

RowStore::RowStore(std::int64_t memory_bytes, int spill_file)
    : memory_bytes_(memory_bytes), spill_file_(spill_file) {}

void RowStore::append(const Batch& batch) {
  lanes_ = std::ssize(batch.lanes);
  bag_lanes_.clear();
  for (std::int64_t lane = 0; lane < lanes_; ++lane) {
    if (batch.lanes[lane].is_bag()) bag_lanes_.push_back(lane);
  }
  for (std::int64_t begin = 0; begin < batch.size();) {
    const std::int64_t count = std::min(batch.size() - begin, kTileRows - (rows_ % kTileRows));
    pack(batch, begin, begin + count);
    begin += count;
    rows_ += count;
    if (rows_ % kBlockRows == 0) seal();
  }
}

void RowStore::pack(const Batch& batch, std::int64_t begin, std::int64_t end) {
  const std::size_t before = open_.size();
  std::size_t size = before + ((end - begin) * (kLabelWords + lanes_));
  for (const std::int64_t lane : bag_lanes_) size += batch.lanes[lane].of_rows(begin, end).size();
  open_.resize(size);

  std::array<std::size_t, kTileRows> starts{};
  Word* next = open_.data() + before;
  for (std::int64_t row = begin; row < end; ++row) {
    std::memcpy(next, &batch.labels[row], sizeof(double));
    const std::size_t start = starts[row - begin] = next + kLabelWords - open_.data();
    next += kLabelWords + lanes_;
    for (const std::int64_t lane : bag_lanes_) {
      const auto bag = batch.lanes[lane].of_rows(row, row + 1);
      open_[start + lane] = bag.size();
      next = std::ranges::copy(bag, next).out;
    }
  }
  for (std::int64_t lane = 0; lane < lanes_; ++lane) {
    if (batch.lanes[lane].is_bag()) continue;
    const Word* from = &batch.lanes[lane].words[begin];
    Word* to = &open_[lane];
    for (std::int64_t i = 0; i < end - begin; ++i) to[starts[i]] = from[i];
  }
  words_ += static_cast<std::int64_t>(open_.size() - before);
}

void RowStore::seal() {
  digest_ = digest();
  const auto bytes = std::as_bytes(std::span(open_));
  Block block{open_.size(), {}, spilled_bytes_};
  if (words_ * static_cast<std::int64_t>(sizeof(Word)) <= memory_bytes_) {
    block.words = std::exchange(open_, take_spare());
  } else {
    transfer(pwrite, spill_file_, bytes, spilled_bytes_);
    spilled_bytes_ += std::ssize(bytes);
  }
  blocks_.push_back(std::move(block));
  open_.clear();
}

std::vector<Word> RowStore::take_spare() {
  std::vector<Word> spare;
  if (spares_.empty()) {
    spare.reserve(open_.size());
  } else {
    spare = std::move(spares_.back());
    spares_.pop_back();
  }
  return spare;
}

void RowStore::clear() {
  digest_ = digest();
  for (Block& block : blocks_) {
    if (!block.words.empty()) spares_.push_back(std::move(block.words));
  }
  blocks_.clear();
  open_.clear();
  rows_ = words_ = spilled_bytes_ = 0;
}

std::uint64_t RowStore::digest() const {
  return xxh64(open_.data(), open_.size() * sizeof(Word), digest_);
}

std::span<const Word> RowStore::read(std::int64_t block, std::vector<Word>& buffer) const {
  if (block == std::ssize(blocks_)) return open_;
  const Block& source = blocks_[block];
  if (!source.words.empty()) return source.words;
  buffer.resize(source.size);
  transfer(pread, spill_file_, std::as_writable_bytes(std::span(buffer)), source.file_offset);
  return buffer;
}

std::int64_t RowStore::length(const Word* row) const {
  std::int64_t words = kLabelWords + lanes_;
  for (const std::int64_t lane : bag_lanes_) words += row[kLabelWords + lane];
  return words;
}

void RowStore::unpack(std::span<const Word* const> rows, Batch& batch) const {
  const std::int64_t count = std::ssize(rows);
  batch.labels.resize(count);
  batch.lanes.resize(lanes_);
  for (Lane& lane : batch.lanes) lane.words.resize(count);
  for (std::int64_t begin = 0; begin < count; begin += kTileRows) {
    const std::int64_t end = std::min(count, begin + kTileRows);
    for (std::int64_t row = begin; row < end; ++row) {
      std::memcpy(&batch.labels[row], rows[row], sizeof(double));
      for (std::int64_t at = 16; at < kLabelWords + lanes_; at += 16) {
        __builtin_prefetch(rows[row] + at);
      }
      __builtin_prefetch(rows[row] + kLabelWords + lanes_ - 1);
    }
    for (std::int64_t lane = 0; lane < lanes_; ++lane) {
      Word* to = batch.lanes[lane].words.data();
      for (std::int64_t row = begin; row < end; ++row) to[row] = rows[row][kLabelWords + lane];
    }
  }

  for (const std::int64_t lane : bag_lanes_) {
    batch.lanes[lane].words.clear();
    batch.lanes[lane].starts.assign(1, 0);
  }
  for (const Word* row : rows) {
    const Word* bag = row + kLabelWords + lanes_;
    for (const std::int64_t lane : bag_lanes_) {
      auto& [words, starts] = batch.lanes[lane];
      words.insert(words.end(), bag, bag + row[kLabelWords + lane]);
      starts.push_back(std::ssize(words));
      bag += row[kLabelWords + lane];
    }
  }
}

}  // namespace hotrow::trainer
