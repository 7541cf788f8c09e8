// Adds each addend straight to its row. Where no sum is rounded on the way, that needs no sort.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class T, class Position>
[[gnu::flatten]] void add_at(const std::int64_t* ids, const Position position, std::int64_t count,
                             const Addends& addends, std::byte* out) {
  constexpr std::int64_t kLine = 64 / sizeof(T);
  const std::int64_t width = addends.width;
  const std::int64_t bytes = width * sizeof(T);
  const auto* source = reinterpret_cast<const T*>(addends.data);
  auto* target = reinterpret_cast<T*>(out);
  const bool straddles = straddles_lines(out, bytes, bytes);
  const std::int64_t ahead = look_ahead(bytes);
  for (std::int64_t k = 0; k < min(ahead, count); ++k) {
    prefetch_row(target + (ids[position(k)] * width), bytes);
  }
  for (std::int64_t visit = 0; visit < count; ++visit) {
    const std::int64_t i = position(visit);
    const std::int64_t coming = position(min(visit + ahead, count - 1));
    T* row = target + (ids[i] * width);
    const T* addend = source + (i * width);
    const T* coming_row = target + (ids[coming] * width);
    std::int64_t at = 0;
    for (; at + kLine <= width; at += kLine) {
      prefetch(coming_row + at);
      prefetch(source + (coming * width) + at);
      for (std::int64_t v = at; v < at + kLine; v += kLanes<T>) {
        store<T>(row + v, load<T>(row + v) + load<T>(addend + v));
      }
    }
    if (straddles) prefetch(coming_row + width - 1);
    if (at == width) continue;
    prefetch(coming_row + at);
    // One by one: a hot row is soon read again, and a masked store would stall that.
#pragma GCC unroll 16
    for (std::int64_t k = 0; k < kLine - 1; ++k) {
      if (at + k == width) break;
      row[at + k] += addend[at + k];
    }
  }
}

/// A bit for each of 64 bytes that is `value`.
HOTROW_INLINE std::uint64_t find_bytes(const std::uint8_t* bytes, std::uint8_t value) {
  std::uint64_t found = 0;
#ifdef __x86_64__
  for (int at = 0; at < 64; at += 16) {
    const auto equal = bit_cast<__m128i>(read<Lanes<std::uint8_t, 16>>(bytes + at) == value);
    found |= static_cast<std::uint64_t>(_mm_movemask_epi8(equal)) << at;
  }
#else
  for (int at = 0; at < 64; ++at) found |= static_cast<std::uint64_t>(bytes[at] == value) << at;
#endif
  return found;
}

template <class T>
void add_typed(const std::int64_t* ids, std::int64_t count, Share share, const Addends& addends,
               std::byte* out) {
  if (share.owners == nullptr) {
    return add_at<T>(ids, [](std::int64_t k) { return k; }, count, addends, out);
  }
  constexpr std::int64_t kChunk = 2048;
  std::int64_t positions[kChunk + 64];
  for (std::int64_t begin = 0; begin < count;) {
    std::int64_t size = 0;
    for (; begin < count && size < kChunk; begin += 64) {
      std::uint64_t own = find_bytes(share.owners + begin, share.owner);
      for (; own != 0; own &= own - 1) positions[size++] = begin + __builtin_ctzll(own);
    }
    add_at<T>(ids, [&](std::int64_t k) { return positions[k]; }, size, addends, out);
  }
}

}  // namespace

void add_rows(const std::int64_t* ids, std::int64_t count, Share share, const Addends& addends,
              std::byte* out) {
  // Integers are added unsigned, so that they wrap as NumPy's do.
  switch (addends.dtype) {
    case DType::kInt32:
      return add_typed<std::uint32_t>(ids, count, share, addends, out);
    case DType::kInt64:
      return add_typed<std::uint64_t>(ids, count, share, addends, out);
    case DType::kFloat64:
      return add_typed<double>(ids, count, share, addends, out);
    default:
      return add_typed<float>(ids, count, share, addends, out);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
