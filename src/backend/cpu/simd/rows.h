// Readers for the formats of a table's rows. `load(column, lanes)` may leave junk past `lanes`.
#pragma once

#include "backend/cpu/simd/formats.h"
#include "common/bags.h"

namespace hotrow::cpu::HOTROW_ISA {

template <class T>
class PlainRow {
 public:
  using Real = Sum<T>;
  using Stored = T;
  static constexpr int kBits = 8 * sizeof(T);
  static constexpr std::int64_t kTrailer = 0;

  HOTROW_INLINE PlainRow(const std::byte* data, std::int64_t /*width*/) : data_(data) {}

  [[nodiscard]] HOTROW_INLINE Vec<Real> load(std::int64_t column, int lanes) const {
    return HOTROW_ISA::load<T>(data_ + (column * sizeof(T)), lanes);
  }

 private:
  const std::byte* data_;
};

/// A packed row of 8-bit numbers.
class ByteRow {
 public:
  using Real = float;
  using Stored = float;
  static constexpr int kBits = 8;
  static constexpr std::int64_t kTrailer = trailer_bytes(kBits);

  HOTROW_INLINE ByteRow(const std::byte* data, std::int64_t width)
      : scale_(splat(read<float>(data + width))),
        bias_(splat(read<float>(data + width + 4))),
        data_(data) {}

  [[nodiscard]] HOTROW_INLINE Floats load(std::int64_t column, [[maybe_unused]] int lanes) const {
    // Up to eight codes can always be read: the scale and bias follow them.
#ifdef __AVX512F__
    const auto bytes = read_lanes<Lanes<std::uint8_t, 16>>(data_ + column, lanes);
    const auto codes = _mm512_maskz_cvtepu8_epi32(0xFFFF, bit_cast<__m128i>(bytes));
#elif defined(__AVX2__)
    const auto codes = _mm256_cvtepu8_epi32(_mm_loadu_si64(data_ + column));
#else
    const auto codes = convert_lanes<std::int32_t>(read<Lanes<std::uint8_t, 4>>(data_ + column));
#endif
    return multiply_add(convert_lanes<float>(bit_cast<Vec<std::int32_t>>(codes)), scale_, bias_);
  }

 private:
  Floats scale_;
  Floats bias_;
  const std::byte* data_;
};

/// A packed row of 4-bit numbers.
class NibbleRow {
 public:
  using Real = float;
  using Stored = float;
  static constexpr int kBits = 4;
  static constexpr std::int64_t kTrailer = trailer_bytes(kBits);

  HOTROW_INLINE NibbleRow(const std::byte* data, std::int64_t width) : data_(data) {
    using Pairs = Lanes<std::uint32_t, kLanes<float> / 2>;
    const Floats both =
        widen(bit_cast<Halves>(read<std::uint32_t>(data + (width >> 1)) + Pairs{}), Float16{});
    scale_ = splat<float>(both[0]);
    bias_ = splat<float>(both[1]);
  }

  [[nodiscard]] HOTROW_INLINE Floats load(std::int64_t column, [[maybe_unused]] int lanes) const {
    // A word holds eight codes. One that starts inside the row ends inside its trailer.
    const std::byte* codes = data_ + (column >> 1);
    const Words shifts = iota<std::uint32_t>() % 8 * 4;
    const Words words = splat(read<std::uint32_t>(codes));
#ifdef __AVX512F__
    // A vector holds all sixteen values that the row can have, and is indexed by the low four bits.
    const Words upper = splat(read<std::uint32_t>(codes + (lanes > 8 ? 4 : 0)));
    const Words index = (iota<std::uint32_t>() < 8 ? words : upper) >> shifts;
    return _mm512_maskz_permutexvar_ps(0xFFFF, bit_cast<__m512i>(index),
                                       multiply_add(iota<float>(), scale_, bias_));
#else
    const auto values = bit_cast<Vec<std::int32_t>>((words >> shifts) & 15);
    return multiply_add(convert_lanes<float>(values), scale_, bias_);
#endif
  }

 private:
  Floats scale_;
  Floats bias_;
  const std::byte* data_;
};

}  // namespace hotrow::cpu::HOTROW_ISA
