// Works column by column on blocks of rows, in short loops that the compiler vectorises.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

constexpr int kBlock = 256;

/// One column of a block, as integers.
struct Column {
  alignas(64) std::int64_t values[kBlock];
  alignas(64) std::int64_t known[kBlock];  // All ones, or 0 where no int64 holds the value
};

template <class Real>
HOTROW_INLINE void round_all(const Real* reals, int count, Column& column) {
  // Adding a half would round 0.49999997 up; the number just below a half does not.
  constexpr Real kAlmostHalf = sizeof(Real) == 4 ? 0x1.fffffep-2 : 0x1.fffffffffffffp-2;
  for (int at = 0; at < count; at += kLanes<Real>) {
    const auto x = read<Vec<Real>>(reals + at);
    const auto fits = (x >= Real{-0x1p63}) & (x < Real{0x1p63});
    const Vec<Real> lifted = x + (x < 0 ? splat(-kAlmostHalf) : splat(kAlmostHalf));
    const auto values = convert_lanes<std::int64_t>(fits ? lifted : Vec<Real>{});
    const auto known = convert_lanes<std::int64_t>(fits);
    __builtin_memcpy(column.values + at, &values, sizeof(values));
    __builtin_memcpy(column.known + at, &known, sizeof(known));
  }
}

template <class T>
void read_column(const std::byte* from, std::int64_t stride, int count, Column& column) {
  const auto cell = [&](int i) {
    prefetch(displaced(from, (i + kBlock) * stride));
    return read<T>(from + (i * stride));
  };
  if constexpr (std::is_integral_v<T>) {
    for (int i = 0; i < count; ++i) {
      const T value = cell(i);
      column.values[i] = static_cast<std::int64_t>(value);  // NOLINT(*-signed-char-misuse)
      column.known[i] = std::is_unsigned_v<T> && column.values[i] < 0 ? 0 : -1;
    }
  } else {
    alignas(64) T stored[kBlock];
    for (int i = 0; i < count; ++i) stored[i] = cell(i);
    for (int i = count; i % kLanes<float> != 0; ++i) stored[i] = {};
    if constexpr (kIsHalf<T>) {
      alignas(64) float wide[kBlock];
      for (int at = 0; at < count; at += kLanes<float>) write(wide + at, load<T>(stored + at));
      round_all(wide, count, column);
    } else {
      round_all(stored, count, column);
    }
  }
}

using ReadColumn = void (*)(const std::byte*, std::int64_t, int, Column&);

ReadColumn reader_of(DType dtype) {
  switch (dtype) {
    case DType::kInt8:
      return read_column<std::int8_t>;
    case DType::kInt16:
      return read_column<std::int16_t>;
    case DType::kInt32:
      return read_column<std::int32_t>;
    case DType::kInt64:
      return read_column<std::int64_t>;
    case DType::kUInt8:
      return read_column<std::uint8_t>;
    case DType::kUInt16:
      return read_column<std::uint16_t>;
    case DType::kUInt32:
      return read_column<std::uint32_t>;
    case DType::kUInt64:
      return read_column<std::uint64_t>;
    default:
      return visit_float(dtype, []<class T>(T) -> ReadColumn { return read_column<T>; });
  }
}

void add_digit(const NGramDigit digit, const Column& column, int count,
               std::int64_t* __restrict ids) {
  const Positions& positions = digit.positions;
  if (positions.direct != nullptr) {
    for (int i = 0; i < count; ++i) {
      ids[i] += (positions.find_direct(column.values[i]) & column.known[i]) * digit.weight;
    }
    return;
  }
  if (positions.slots == nullptr) {
    for (int i = 0; i < count; ++i) {
      ids[i] += (positions.find_itself(column.values[i]) & column.known[i]) * digit.weight;
    }
    return;
  }
  alignas(64) std::uint64_t first[kBlock];
  alignas(64) std::uint64_t second[kBlock];
  for (int i = 0; i < count; ++i) {
    first[i] = positions.slot_of(column.values[i], 0);
    second[i] = positions.slot_of(column.values[i], 1);
  }
  for (int i = 0; i < count; ++i) {
    const std::int64_t position = positions.find_hashed(column.values[i], first[i], second[i]);
    ids[i] += (position & column.known[i]) * digit.weight;
  }
}

}  // namespace

void encode_ngrams(const FeatureRows& features, const NGramDigit* digits, std::int64_t digit_count,
                   std::int64_t* out) {
  const ReadColumn read_typed = reader_of(features.dtype);
  Column column;
  for (std::int64_t begin = 0; begin < features.count; begin += kBlock) {
    const auto count = static_cast<int>(min<std::int64_t>(kBlock, features.count - begin));
    const std::byte* rows = features.data + (begin * features.stride);
    for (int i = 0; i < count; ++i) out[begin + i] = 0;
    for (int i = kBlock; i < 2 * kBlock; i += 8) prefetch(displaced(out + begin, 8 * i));
    for (std::int64_t k = 0; k < digit_count; ++k) {
      read_typed(rows + digits[k].offset, features.stride, count, column);
      add_digit(digits[k], column, count, out + begin);
    }
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
