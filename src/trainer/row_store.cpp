#include "trainer/row_store.h"

#include <unistd.h>

#include <cerrno>
#include <numeric>
#include <system_error>

namespace hotrow::trainer {
namespace {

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

RowStore::RowStore(std::int64_t width, std::int64_t memory_bytes, int spill_file)
    : width_(width), memory_left_(memory_bytes), spill_file_(spill_file) {}

void RowStore::append(Part part, std::span<const Word> row) {
  std::vector<Word>& open = open_[static_cast<int>(part)];
  open.insert(open.end(), row.begin(), row.end());
  ++rows_[static_cast<int>(part)];
  if (std::ssize(open) == kBlockRows * width_) seal(part);
}

void RowStore::flush() {
  seal(Part::kTraining);
  seal(Part::kValidation);
}

void RowStore::seal(Part part) {
  std::vector<Word>& open = open_[static_cast<int>(part)];
  if (open.empty()) return;
  const auto bytes = std::as_bytes(std::span(open));
  Block block{part, open.size(), {}, spilled_bytes_};
  if (std::ssize(bytes) <= memory_left_) {
    block.words = open;
    memory_left_ -= std::ssize(bytes);
  } else {
    transfer(pwrite, spill_file_, bytes, spilled_bytes_);
    spilled_bytes_ += std::ssize(bytes);
  }
  blocks_.push_back(std::move(block));
  open.clear();
}

std::vector<std::int64_t> RowStore::blocks() const {
  std::vector<std::int64_t> all(blocks_.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

std::vector<std::int64_t> RowStore::blocks(Part part) const {
  std::vector<std::int64_t> chosen = blocks();
  std::erase_if(chosen, [&](std::int64_t block) { return blocks_[block].part != part; });
  return chosen;
}

std::span<const Word> RowStore::read(std::int64_t block, std::vector<Word>& buffer) const {
  const Block& source = blocks_[block];
  if (!source.words.empty()) return source.words;
  buffer.resize(source.size);
  transfer(pread, spill_file_, std::as_writable_bytes(std::span(buffer)), source.file_offset);
  return buffer;
}

}  // namespace hotrow::trainer
