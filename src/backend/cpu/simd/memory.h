// Hints to the cache.
#pragma once

#include "backend/cpu/simd/vec.h"

namespace hotrow::cpu::HOTROW_ISA {

/// How many ids ahead rows are prefetched.
inline constexpr std::int64_t kLookAhead = 16;

HOTROW_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 3); }

/// The hardware follows a long row by itself, once its start was asked for.
HOTROW_INLINE void prefetch_row(const void* row, std::int64_t bytes) {
  const auto* start = static_cast<const std::byte*>(row);
  bytes = min<std::int64_t>(bytes, 1024);
  for (std::int64_t at = 0; at < bytes; at += 64) prefetch(start + at);
  prefetch(start + bytes - 1);
}

/// Writes 16 aligned bytes past the cache, where the CPU can. End with `finish_streaming`.
HOTROW_INLINE void stream_16(void* to, const void* from) {
#ifdef __x86_64__
  _mm_stream_si128(static_cast<__m128i*>(to), read<__m128i>(from));
#else
  __builtin_memcpy(to, from, 16);
#endif
}

/// The same for a whole aligned vector.
HOTROW_INLINE void stream_vector(void* to, const void* from) {
#ifdef __AVX512F__
  _mm512_stream_si512(static_cast<__m512i*>(to), read<__m512i>(from));
#elif defined(__AVX2__)
  _mm256_stream_si256(static_cast<__m256i*>(to), read<__m256i>(from));
#else
  stream_16(to, from);
#endif
}

HOTROW_INLINE void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace hotrow::cpu::HOTROW_ISA
