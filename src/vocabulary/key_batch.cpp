#include "vocabulary/key_batch.h"

#include "common/hash.h"
#include "runtime/parallel.h"
#include "vocabulary/row_index.h"

namespace hotrow {

KeyBatch::KeyBatch(const Checks& check, const ConstView& integers, const View& rows)
    : size(integers.size()) {
  using enum DType;
  check.dtype_in({"keys", integers}, std::array{kInt32, kInt64, kUInt64});
  check.output({"rows", rows}, kInt64, integers.shape(), {{"keys", integers}});
  const DType wide = integers.dtype() == kInt32 ? kInt64 : integers.dtype();
  keys = wide_.emplace(backend({}), integers, wide).view().as<std::uint64_t>();
}

KeyBatch::KeyBatch(const Checks& check, std::span<const std::string_view> texts, const View& rows)
    : size(std::ssize(texts)), strings(texts.data()), hashes_(size) {
  constexpr std::int64_t kAhead = RowIndex::kLookAhead;
  check.output({"rows", rows}, DType::kInt64, {size}, {});
  parallel_for(size, kKeysForAThread, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      if (i + kAhead < end) __builtin_prefetch(texts[i + kAhead].data());
      hashes_[i] = xxh64(texts[i].data(), texts[i].size());
    }
  });
  keys = hashes_.data();
}

std::vector<Newcomer> list_newcomers(const KeyBatch& batch, std::span<const std::int64_t> misses,
                                     std::int64_t* rows) {
  std::vector<Newcomer> newcomers;
  RowIndex seen = RowIndex::scratch(std::ssize(misses));
  for (const std::int64_t i : misses) {
    RowSlot& slot = seen.find(batch.keys[i], [&](const RowSlot& other) {
      return batch.strings == nullptr ||
             batch.strings[newcomers[other.row - 1].position] == batch.strings[i];
    });
    if (!slot.used()) {
      newcomers.push_back({i, 0});
      seen.fill(slot, {batch.keys[i], std::ssize(newcomers)});
    }
    rows[i] = slot.row - 1;
    newcomers[rows[i]].count += 1;
  }
  return newcomers;
}

}  // namespace hotrow
