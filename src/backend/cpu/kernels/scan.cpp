// Single passes over contiguous arrays.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

template <class To, class From>
void convert_all(const From* from, To* to, std::int64_t count) {
  if constexpr (kIsHalf<From>) {
    for_each_vector<float>(count, [&](std::int64_t at, int lanes) {
      const Floats values = load<From>(from + at, lanes);
      if constexpr (std::is_same_v<To, float>) {
        store<float>(to + at, values, lanes);
      } else {
        for (int i = 0; i < lanes; ++i) to[at + i] = values[i];
      }
    });
  } else {
    for (std::int64_t i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
  }
}

HOTROW_INLINE bool starts_run(const std::uint64_t* entries, std::int64_t at, int shift) {
  return (entries[at] ^ entries[at - 1]) >> shift != 0;
}

}  // namespace

void convert(const std::byte* from, DType from_type, std::byte* to, DType to_type,
             std::int64_t count) {
  if (from_type == DType::kInt32) {
    convert_all(reinterpret_cast<const std::int32_t*>(from), reinterpret_cast<std::int64_t*>(to),
                count);
    return;
  }
  if (size_of(to_type) == 2) {
    visit_float(to_type, [&]<class To>(To) {
      if constexpr (kIsHalf<To>) {
        for_each_vector<float>(count, [&](std::int64_t at, int lanes) {
          store<To>(to + (2 * at), load<float>(from + (4 * at), lanes), lanes);
        });
      }
    });
    return;
  }
  visit_float(from_type, [&]<class From>(From) {
    const auto* values = reinterpret_cast<const From*>(from);
    if (to_type == DType::kFloat32) {
      convert_all(values, reinterpret_cast<float*>(to), count);
    } else {
      convert_all(values, reinterpret_cast<double*>(to), count);
    }
  });
}

bool all_below(const std::int64_t* ids, std::int64_t count, std::int64_t limit) {
  // A bad id sets the sign bit of one of the two, with no 64-bit comparison: SSE2 has none.
  std::uint64_t signs = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const auto id = static_cast<std::uint64_t>(ids[i]);
    signs |= id | (static_cast<std::uint64_t>(limit) - 1 - id);
  }
  return signs >> 63 == 0;
}

bool never_falls(const std::int64_t* offsets, std::int64_t count) {
  std::uint64_t signs = 0;
  for (std::int64_t i = 1; i < count; ++i) {
    const auto offset = static_cast<std::uint64_t>(offsets[i]);
    signs |= offset | (offset - static_cast<std::uint64_t>(offsets[i - 1]));
  }
  return signs >> 63 == 0;
}

double largest_magnitude(const std::byte* values, DType dtype, std::int64_t count) {
  return visit_float(dtype, [&]<class T>(T) -> double {
    // Without their signs, floats order as their bits do, with NaN above infinity.
    using Bits = std::conditional_t<sizeof(Sum<T>) == 8, std::int64_t, std::int32_t>;
    constexpr Bits kMagnitude = static_cast<std::make_unsigned_t<Bits>>(-1) >> 1;
    Vec<Bits> largest{};
    for_each_vector<Sum<T>>(count, [&](std::int64_t at, int lanes) {
      const auto bits = bit_cast<Vec<Bits>>(load<T>(values + (at * sizeof(T)), lanes));
      largest = max(largest, bits & kMagnitude);
    });
    return bit_cast<Sum<T>>(reduce_max(largest));
  });
}

std::int64_t count_runs(const std::uint64_t* entries, std::int64_t begin, std::int64_t end,
                        int shift) {
  std::int64_t runs = begin == 0 && end > 0 ? 1 : 0;
  for (std::int64_t i = max<std::int64_t>(begin, 1); i < end; ++i) {
    runs += static_cast<int>(starts_run(entries, i, shift));
  }
  return runs;
}

std::int64_t list_runs(const std::uint64_t* entries, std::int64_t begin, std::int64_t end,
                       int shift, std::int64_t* rows, std::int64_t* starts) {
  // Each entry is written down and kept only if it starts a run, so nothing branches. Stopping at
  // the last run's start keeps those writes out of the next thread's slots.
  while (end > begin && end > 1 && !starts_run(entries, end - 1, shift)) --end;
  std::int64_t runs = 0;
  std::uint64_t previous = begin > 0 ? entries[begin - 1] >> shift : ~std::uint64_t{0};
  for (std::int64_t i = begin; i < end; ++i) {
    const std::uint64_t row = entries[i] >> shift;
    rows[runs] = static_cast<std::int64_t>(row);
    starts[runs] = i;
    runs += static_cast<int>(row != previous);
    previous = row;
  }
  return runs;
}

}  // namespace hotrow::cpu::HOTROW_ISA
