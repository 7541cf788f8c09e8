#include "tables/vocabulary/key_batch.h"

#include "common/hash.h"
#include "runtime/parallel.h"
#include "tables/vocabulary/row_index.h"

namespace hotrow {

KeyBatch::KeyBatch(const Checks& check, const ConstView& integers, const View& rows)
    : KeySpan{integers.size()} {
  using enum DType;
  check.dtype_in({"keys", integers}, std::array{kInt32, kInt64, kUInt64});
  check.output({"rows", rows}, kInt64, integers.shape(), {{"keys", integers}});
  const DType wide = integers.dtype() == kInt32 ? kInt64 : integers.dtype();
  keys = wide_.emplace(host_backend(), integers, wide).view().as<std::uint64_t>();
}

KeyBatch::KeyBatch(const Checks& check, std::span<const std::string_view> texts, const View& rows)
    : KeySpan{std::ssize(texts), nullptr, texts.data()}, hashes_(size) {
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

}  // namespace hotrow
