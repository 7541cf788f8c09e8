#include "trainer/features/row_store.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "common/hash.h"
#include "hotrow/error.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kLabelWords = sizeof(double) / sizeof(Word);
// Few enough to stay in the first cache while each of their encoded columns is copied.
constexpr std::int64_t kTileRows = 32;

constexpr std::int64_t kWordsPerThread = 32768;

std::uint64_t hash_of(std::span<const Word> words) {
  return xxh64(words.data(), words.size_bytes());
}

// Sets `to[j][i]` to `from[i][j]`, four by four.
void transpose(std::span<const Word* const> from, std::span<Word* const> to) {
  using Four = Word __attribute__((vector_size(4 * sizeof(Word))));
  const auto weave = [](const std::array<Four, 4>& x) {
    return std::array<Four, 4>{__builtin_shufflevector(x[0], x[2], 0, 4, 1, 5),
                               __builtin_shufflevector(x[0], x[2], 2, 6, 3, 7),
                               __builtin_shufflevector(x[1], x[3], 0, 4, 1, 5),
                               __builtin_shufflevector(x[1], x[3], 2, 6, 3, 7)};
  };
  const std::size_t height = from.size() / 4 * 4;
  const std::size_t width = to.size() / 4 * 4;
  for (std::size_t i = 0; i < height; i += 4) {
    const std::array sources{from[i], from[i + 1], from[i + 2], from[i + 3]};
    for (std::size_t j = 0; j < width; j += 4) {
      std::array<Four, 4> square{};
      for (std::size_t k = 0; k < 4; ++k) std::memcpy(&square[k], sources[k] + j, sizeof(Four));
      square = weave(weave(square));
      for (std::size_t k = 0; k < 4; ++k) std::memcpy(to[j + k] + i, &square[k], sizeof(Four));
    }
  }
  for (std::size_t j = height == from.size() ? width : 0; j < to.size(); ++j) {
    for (std::size_t i = j < width ? height : 0; i < from.size(); ++i) to[j][i] = from[i][j];
  }
}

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
  if (rows_ == 0) head_words_ = kLabelWords + (batch.weights.empty() ? 0 : 1);
  if (std::ssize(batch.weights) != (head_words_ - kLabelWords) * batch.size()) {
    throw ValueError("every row must have a weight, or none");
  }
  columns_ = std::ssize(batch.columns);
  bag_columns_.clear();
  for (std::int64_t encoded = 0; encoded < columns_; ++encoded) {
    if (batch.columns[encoded].is_bag()) bag_columns_.push_back(encoded);
  }

  // The first piece fills the open block, and each of the others starts one.
  const std::int64_t in_open = rows_ % kBlockRows;
  std::vector<std::vector<Word>> pieces(((in_open + batch.size()) / kBlockRows) + 1);
  std::vector<std::uint64_t> hashes(pieces.size());
  words_ -= std::ssize(open_);
  pieces.front() = std::move(open_);
  for (auto& piece : std::span(pieces).subspan(1)) piece = take_spare();
  const int workers = worker_count(batch.size() * columns_, kWordsPerThread);
  parallel_tasks(std::ssize(pieces), workers, [&](std::int64_t i, int) {
    const std::int64_t begin = std::max<std::int64_t>((i * kBlockRows) - in_open, 0);
    const std::int64_t end = std::min(((i + 1) * kBlockRows) - in_open, batch.size());
    pack(batch, begin, end, pieces[i]);
    hashes[i] = hash_of(pieces[i]);
  });
  rows_ += batch.size();
  for (std::size_t i = 0; i + 1 < pieces.size(); ++i) {
    digest_ = mix64(digest_, hashes[i]);
    seal(std::move(pieces[i]));
  }
  open_ = std::move(pieces.back());
  words_ += std::ssize(open_);
}

// Appends up to a block of rows to `words`.
void RowStore::pack(const Batch& batch, std::int64_t begin, std::int64_t end,
                    std::vector<Word>& words) const {
  const std::size_t before = words.size();
  std::size_t size = before + ((end - begin) * (head_words_ + columns_));
  for (const std::int64_t encoded : bag_columns_)
    size += batch.columns[encoded].of_rows(begin, end).size();
  words.reserve(size);  // Exactly, which `resize` would not.
  words.resize(size);

  Word* next = words.data() + before;
  std::vector<const Word*> places(columns_);
  std::vector<Word> lengths(bag_columns_.size() * kTileRows);
  for (std::int64_t first = begin; first < end; first += kTileRows) {
    const std::int64_t count = std::min(kTileRows, end - first);
    std::array<Word*, kTileRows> rows{};
    for (std::int64_t i = 0; i < count; ++i) {
      std::memcpy(next, &batch.labels[first + i], sizeof(double));
      if (head_words_ > kLabelWords)
        next[kLabelWords] = std::bit_cast<Word>(batch.weights[first + i]);
      rows[i] = next + head_words_;
      next = rows[i] + columns_;
      for (std::int64_t k = 0; k < std::ssize(bag_columns_); ++k) {
        const auto bag = batch.columns[bag_columns_[k]].of_rows(first + i, first + i + 1);
        lengths[(k * kTileRows) + i] = bag.size();
        next = std::ranges::copy(bag, next).out;
      }
    }
    for (std::int64_t encoded = 0, bags = 0; encoded < columns_; ++encoded) {
      const EncodedColumn& own = batch.columns[encoded];
      places[encoded] = own.is_bag() ? &lengths[kTileRows * bags++] : &own.words[first];
      __builtin_prefetch(places[encoded] + kTileRows);
      __builtin_prefetch(places[encoded] + (3 * kTileRows / 2));
    }
    transpose(places, std::span(rows).first(count));
  }
}

void RowStore::seal(std::vector<Word> words) {
  words_ += std::ssize(words);
  Block block{words.size(), {}, spilled_bytes_};
  if (words_ * static_cast<std::int64_t>(sizeof(Word)) <= memory_bytes_) {
    block.words = std::move(words);
  } else {
    const auto bytes = std::as_bytes(std::span(words));
    transfer(pwrite, spill_file_, bytes, spilled_bytes_);
    spilled_bytes_ += std::ssize(bytes);
    spares_.push_back(std::move(words));
  }
  blocks_.push_back(std::move(block));
}

std::vector<Word> RowStore::take_spare() {
  if (spares_.empty()) return {};
  std::vector<Word> spare = std::move(spares_.back());
  spares_.pop_back();
  spare.clear();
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

std::uint64_t RowStore::digest() const { return mix64(digest_, hash_of(open_)); }

std::span<const Word> RowStore::read(std::int64_t block, std::vector<Word>& buffer) const {
  if (block == std::ssize(blocks_)) return open_;
  const Block& source = blocks_[block];
  if (!source.words.empty()) return source.words;
  buffer.resize(source.size);
  transfer(pread, spill_file_, std::as_writable_bytes(std::span(buffer)), source.file_offset);
  return buffer;
}

void RowStore::unpack(std::span<const Word* const> rows, Batch& batch) const {
  const std::int64_t count = std::ssize(rows);
  batch.labels.resize(count);
  batch.weights.resize(head_words_ > kLabelWords ? count : 0);
  batch.columns.resize(columns_);
  for (EncodedColumn& encoded : batch.columns) encoded.words.resize(count);
  std::vector<Word*> places(columns_);
  const auto prefetch = [words = head_words_ + columns_](const Word* row) {
    for (std::int64_t at = 0; at < words; at += 16) __builtin_prefetch(row + at);
    __builtin_prefetch(row + words - 1);
  };
  for (const Word* row : rows.first(std::min(count, kTileRows))) prefetch(row);
  for (std::int64_t begin = 0; begin < count; begin += kTileRows) {
    const std::int64_t end = std::min(count, begin + kTileRows);
    std::array<const Word*, kTileRows> tile{};
    for (std::int64_t row = begin; row < end; ++row) {
      std::memcpy(&batch.labels[row], rows[row], sizeof(double));
      if (head_words_ > kLabelWords)
        batch.weights[row] = std::bit_cast<float>(rows[row][kLabelWords]);
      tile[row - begin] = rows[row] + head_words_;
      if (row + kTileRows < count) prefetch(rows[row + kTileRows]);
    }
    for (std::int64_t encoded = 0; encoded < columns_; ++encoded)
      places[encoded] = &batch.columns[encoded].words[begin];
    transpose(std::span(tile).first(end - begin), places);
  }

  for (const std::int64_t encoded : bag_columns_) {
    batch.columns[encoded].words.clear();
    batch.columns[encoded].starts.assign(1, 0);
  }
  for (const Word* row : rows) {
    const Word* bag = row + head_words_ + columns_;
    for (const std::int64_t encoded : bag_columns_) {
      auto& [words, starts] = batch.columns[encoded];
      words.insert(words.end(), bag, bag + row[head_words_ + encoded]);
      starts.push_back(std::ssize(words));
      bag += row[head_words_ + encoded];
    }
  }
}

}  // namespace hotrow::trainer
