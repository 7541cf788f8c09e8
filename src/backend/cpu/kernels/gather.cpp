#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class Copy>
HOTROW_INLINE void copy_rows(const Gather plan, const std::byte* table, const std::int64_t* ids,
                             std::int64_t count, std::byte* out, Copy copy) {
  std::int64_t i = 0;
  if (plan.prefetch) {
    for (; i + kLookAhead < count; ++i) {
      prefetch_row(table + (ids[i + kLookAhead] * plan.stride), plan.row_bytes);
      copy(out + (i * plan.row_bytes), table + (ids[i] * plan.stride));
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) copy(out + (i * plan.row_bytes), table + (ids[i] * plan.stride));
}

/// Rows of `kBytes` or more, in pieces of that size. The last piece overlaps the one before it.
template <int kBytes>
void copy_in_pieces(const Gather& plan, const std::byte* table, const std::int64_t* ids,
                    std::int64_t count, std::byte* out) {
  const std::int64_t last = plan.row_bytes - kBytes;
  if (last < 0) {
    if constexpr (kBytes > 1) copy_in_pieces<kBytes / 2>(plan, table, ids, count, out);
    return;
  }
  using Piece = Lanes<std::uint8_t, kBytes>;
  if (last == 0) {
    copy_rows({plan.stride, kBytes, plan.prefetch}, table, ids, count, out,
              [](std::byte* to, const std::byte* from) { write(to, read<Piece>(from)); });
    return;
  }
  copy_rows(plan, table, ids, count, out, [last](std::byte* to, const std::byte* from) {
    for (std::int64_t at = 0; at < last; at += kBytes) write(to + at, read<Piece>(from + at));
    write(to + last, read<Piece>(from + last));
  });
}

}  // namespace

void gather(const Gather& plan, const std::byte* table, const std::int64_t* ids, std::int64_t count,
            std::byte* out) {
  const std::int64_t bytes = plan.row_bytes;
  const std::uintptr_t alignment = reinterpret_cast<std::uintptr_t>(out) | bytes;
  if (!plan.stream || alignment % 16 != 0) {
    copy_in_pieces<kVectorBytes>(plan, table, ids, count, out);
    return;
  }
  if (alignment % kVectorBytes == 0) {
    copy_rows(plan, table, ids, count, out, [bytes](std::byte* to, const std::byte* from) {
      for (std::int64_t at = 0; at < bytes; at += kVectorBytes) stream_vector(to + at, from + at);
    });
  } else {
    copy_rows(plan, table, ids, count, out, [bytes](std::byte* to, const std::byte* from) {
      for (std::int64_t at = 0; at < bytes; at += 16) stream_16(to + at, from + at);
    });
  }
  finish_streaming();
}

}  // namespace hotrow::cpu::HOTROW_ISA
