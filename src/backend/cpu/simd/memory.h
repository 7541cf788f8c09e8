// Hints to the cache.
#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/vec.h"

namespace hotrow::cpu::HOTROW_ISA {

/// How many rows ahead to prefetch: enough to keep some 32 cache lines on their way.
HOTROW_INLINE std::int64_t look_ahead(std::int64_t row_bytes) {
  return row_bytes <= 64 ? kMostRowsAhead : (row_bytes <= 128 ? 16 : (row_bytes <= 512 ? 8 : 4));
}

/// An address for a prefetch, which may lie outside the array.
HOTROW_INLINE const std::byte* displaced(const void* address, std::int64_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<const std::byte*>(reinterpret_cast<std::uintptr_t>(address) + bytes);
}

HOTROW_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 3); }

/// Whether a row may reach into one more cache line than its size needs.
HOTROW_INLINE bool straddles_lines(const void* rows, std::int64_t stride, std::int64_t bytes) {
  const std::uintptr_t starts = reinterpret_cast<std::uintptr_t>(rows) | stride | 64;
  const auto alignment = static_cast<std::int64_t>(starts & -starts);
  return (bytes - 1) % 64 >= alignment;
}

/// The hardware follows a long row by itself, once its start was asked for.
HOTROW_INLINE void prefetch_row(const void* row, std::int64_t bytes) {
  const auto* start = static_cast<const std::byte*>(row);
  bytes = min<std::int64_t>(bytes, 1024);
  prefetch(start);
  for (std::int64_t at = 64; at < bytes; at += 64) prefetch(start + at);
  prefetch(displaced(start, bytes - 1));
}

/// Into the second-level cache, which can wait for more lines at once than the first.
HOTROW_INLINE void prefetch_far(const void* address) { __builtin_prefetch(address, 0, 2); }

HOTROW_INLINE void prefetch(const void* address, bool is_far) {
  is_far ? prefetch_far(address) : prefetch(address);
}

/// How many rows ahead to prefetch so: 48, or fewer if they would crowd the cache.
HOTROW_INLINE std::int64_t far_ahead(std::int64_t row_bytes) {
  return max<std::int64_t>(4, min<std::int64_t>(48, 8192 / max<std::int64_t>(row_bytes, 1)));
}

/// The cache lines of an array's rows. The hardware follows a long row by itself.
class RowLines {
 public:
  HOTROW_INLINE RowLines(const void* rows, std::int64_t stride, std::int64_t bytes)
      : last_(min<std::int64_t>(bytes, 1024) - 1),
        straddles_(straddles_lines(rows, stride, bytes)) {}

  HOTROW_INLINE void fetch(const void* row) const {
    prefetch_far(row);
    for (std::int64_t at = 64; at <= last_; at += 64) prefetch_far(displaced(row, at));
    if (straddles_) prefetch_far(displaced(row, last_));
  }

 private:
  std::int64_t last_;
  bool straddles_;
};

/// Writes an aligned line past the cache, where the CPU can. End with `finish_streaming`.
HOTROW_INLINE void stream_line(std::byte* to, const std::byte* from) {
  for (int at = 0; at < 64; at += kVectorBytes) {
#ifdef __AVX512F__
    _mm512_stream_si512(reinterpret_cast<__m512i*>(to + at), read<__m512i>(from + at));
#elif defined(__AVX2__)
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + at), read<__m256i>(from + at));
#elif defined(__x86_64__)
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at), read<__m128i>(from + at));
#else
    __builtin_memcpy(to + at, from + at, kVectorBytes);
#endif
  }
}

HOTROW_INLINE void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace hotrow::cpu::HOTROW_ISA
