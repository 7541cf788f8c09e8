// Adds each term straight to its row. Where no sum is rounded on the way, that needs no sort.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Calls `visit(i, coming)` on the positions of the share's ids. `coming` is the position `ahead`
/// visits on, whose memory it should prefetch; `warm(i)` does that for the first few.
template <class Warm, class Visit>
HOTROW_INLINE void for_each_in_share(const std::int64_t* ids, std::int64_t count, const Share share,
                                     std::int64_t ahead, const Warm& warm, const Visit& visit) {
  constexpr std::int64_t kChunk = 4096;
  std::uint8_t owned[kChunk + 8];
  std::uint16_t picked[kChunk + 8];
  for (std::int64_t begin = 0; begin < count; begin += kChunk) {
    const std::int64_t length = min(kChunk, count - begin);
    for (std::int64_t i = 0; i < length; ++i) owned[i] = share.has(ids[begin + i]) ? 1 : 0;
    write<std::uint64_t>(owned + length, 0);
    // Eight flags a load: the CPU holds a load back until it knows where earlier stores went.
    std::int64_t size = 0;
    for (std::int64_t i = 0; i < length; i += 8) {
      const auto flags = read<std::uint64_t>(owned + i);
#pragma GCC unroll 8
      for (int k = 0; k < 8; ++k) {
        picked[size] = static_cast<std::uint16_t>(i + k);
        size += static_cast<std::uint8_t>(flags >> (8 * k));
      }
    }
    for (std::int64_t k = 0; k < min(ahead, size); ++k) warm(begin + picked[k]);
    for (std::int64_t k = 0; k < size; ++k) {
      visit(begin + picked[k], begin + picked[min(k + ahead, size - 1)]);
    }
  }
}

template <class T>
[[gnu::flatten]] void add_typed(const std::int64_t* ids, std::int64_t count, Share share,
                                const Terms& terms, std::byte* out) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  const std::int64_t width = terms.width;
  const std::int64_t bytes = width * sizeof(T);
  const auto* source = reinterpret_cast<const T*>(terms.data);
  auto* target = reinterpret_cast<T*>(out);
  const bool straddles = straddles_lines(out, bytes, bytes);
  const auto warm = [=](std::int64_t i) { prefetch_row(target + (ids[i] * width), bytes); };
  for_each_in_share(ids, count, share, look_ahead(bytes), warm, [=](auto i, auto coming) {
    T* row = target + (ids[i] * width);
    const T* term = source + (i * width);
    const T* coming_row = target + (ids[coming] * width);
    std::int64_t at = 0;
    for (; at + kLine <= width; at += kLine) {
      prefetch(coming_row + at);
      prefetch(source + (coming * width) + at);
      for (std::int64_t v = at; v < at + kLine; v += kLanes<T>) {
        store<T>(row + v, load<T>(row + v) + load<T>(term + v));
      }
    }
    if (straddles) prefetch(coming_row + width - 1);
    if (at == width) return;
    prefetch(coming_row + at);
    // One by one: a hot row is soon read again, and a masked store would stall that.
#pragma GCC unroll 16
    for (std::int64_t k = 0; k < kLine - 1; ++k) {
      if (at + k == width) break;
      row[at + k] += term[at + k];
    }
  });
}

}  // namespace

void add_rows(const std::int64_t* ids, std::int64_t count, Share share, const Terms& terms,
              std::byte* out) {
  // Integers are added unsigned, so that they wrap as NumPy's do.
  switch (terms.dtype) {
    case DType::kInt32:
      return add_typed<std::uint32_t>(ids, count, share, terms, out);
    case DType::kInt64:
      return add_typed<std::uint64_t>(ids, count, share, terms, out);
    case DType::kFloat64:
      return add_typed<double>(ids, count, share, terms, out);
    default:
      return add_typed<float>(ids, count, share, terms, out);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
