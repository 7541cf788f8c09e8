#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// A store to a line that is not in the cache stalls just as a load does.
constexpr std::int64_t kOutputAhead = 1024;

/// Calls `copy(to, from, coming)` for each row; `coming` is a later row, to be prefetched.
template <class Copy>
HOTROW_INLINE void copy_rows(const Gather plan, const std::byte* table, const std::int64_t* ids,
                             std::int64_t count, std::byte* out, Copy copy) {
  std::int64_t ahead = plan.is_large && plan.row_bytes >= 64 ? far_ahead(plan.row_bytes)
                                                             : look_ahead(plan.row_bytes);
  if (plan.slab_ahead != 0) ahead = 0;
  const auto row = [&](std::int64_t i) { return table + (ids[i] * plan.stride); };
  std::int64_t i = 0;
  for (; i < min(ahead, count); ++i) prefetch_row(row(i), plan.row_bytes);
#pragma GCC unroll 2
  for (i = 0; i + ahead < count; ++i) {
    copy(out + (i * plan.row_bytes), row(i), displaced(row(i + ahead), plan.slab_ahead));
  }
  for (; i < count; ++i) copy(out + (i * plan.row_bytes), row(i), row(i));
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
  const auto copy_piece = [is_far = plan.is_large](std::byte* to, const std::byte* from,
                                                   const std::byte* coming) {
    prefetch(coming, kBytes == 64 && is_far);
    if constexpr (kBytes >= 16) prefetch(displaced(to, kOutputAhead));
    using Piece = Lanes<std::uint8_t, min(kBytes, kVectorBytes)>;
    for (int at = 0; at < kBytes; at += sizeof(Piece)) write(to + at, read<Piece>(from + at));
  };
  if (last == 0 && (reinterpret_cast<std::uintptr_t>(table) | plan.stride) % kBytes == 0) {
    copy_rows({plan.stride, kBytes, plan.slab_ahead, false, plan.is_large}, table, ids, count, out,
              copy_piece);
    return;
  }
  copy_rows(plan, table, ids, count, out, [=](auto* to, auto* from, auto* coming) {
    for (std::int64_t at = 0; at < last; at += kBytes) copy_piece(to + at, from + at, coming + at);
    copy_piece(to + last, from + last, coming + last);
    prefetch(coming + last + kBytes - 1, kBytes == 64 && plan.is_large);
  });
}

/// The system's copy can write long rows without first reading the lines that it replaces.
void copy_long_rows(const Gather& plan, const std::byte* table, const std::int64_t* ids,
                    std::int64_t count, std::byte* out) {
  copy_rows(plan, table, ids, count, out, [&](auto* to, auto* from, auto* coming) {
    prefetch_row(coming, 256);
    __builtin_memcpy(to, from, plan.row_bytes);
  });
}

/// Rows and output are whole, aligned cache lines.
void stream_rows(const Gather& plan, const std::byte* table, const std::int64_t* ids,
                 std::int64_t count, std::byte* out) {
  const std::int64_t bytes = plan.row_bytes;
  const bool is_far = plan.is_large;
  copy_rows(plan, table, ids, count, out, [=](auto* to, auto* from, auto* coming) {
    for (std::int64_t at = 0; at < bytes; at += 64) {
      prefetch(coming + at, is_far);
      stream_line(to + at, from + at);
    }
    prefetch(coming + bytes - 1, is_far);
  });
  finish_streaming();
}

}  // namespace

void stream_zeros(std::byte* out, std::int64_t bytes) {
  alignas(64) static constexpr std::byte kZeros[64] = {};
  const auto lead = static_cast<std::int64_t>(-reinterpret_cast<std::uintptr_t>(out) % 64);
  std::int64_t at = min(lead, bytes);
  __builtin_memset(out, 0, at);
  for (; at + 64 <= bytes; at += 64) stream_line(out + at, kZeros);
  __builtin_memset(out + at, 0, bytes - at);
  finish_streaming();
}

void gather(const Gather& plan, const std::byte* table, const std::int64_t* ids, std::int64_t count,
            std::byte* out) {
  if (plan.stream && (reinterpret_cast<std::uintptr_t>(out) | plan.row_bytes) % 64 == 0) {
    stream_rows(plan, table, ids, count, out);
  } else if (plan.row_bytes >= 2048) {
    copy_long_rows(plan, table, ids, count, out);
  } else {
    copy_in_pieces<64>(plan, table, ids, count, out);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
