// Readers for the formats of a table's rows. `fetch` only loads, so that a lane can have several
// rows on their way before it `decode`s the first.
#pragma once

#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {

/// A feature, as kernels read it.
struct Source {
  const std::byte* data;
  std::int64_t height;
  std::int64_t width;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t skip;
  std::int64_t column;  ///< Where its part of a pooled row starts

  __device__ const std::byte* row(std::int64_t id) const { return data + (id * row_stride); }
  /// False for padding, and for a bad id.
  __device__ bool has(std::int64_t id) const { return id != skip && is_below(id, height); }
};

inline List<Source> sources_of(const CudaBackend& device, std::span<const Feature> features) {
  std::vector<Source> sources;
  for (const Feature& feature : features) {
    const ConstView& table = *feature.table;
    sources.push_back({table.data(), table.dim(0), feature.width, table.strides()[0],
                       table.strides()[1], feature.skip, feature.column});
  }
  return {device, sources};
}

inline std::int64_t widest_of(std::span<const Feature> features) {
  return std::ranges::max(features, {}, &Feature::width).width;
}

/// With one column a lane, rows may have any strides and alignment.
template <class T, int N>
struct PlainRow {
  using Real = Sum<T>;
  using Raw = Pack<T, N>;
  static constexpr int kColumns = N;

  __device__ static Raw fetch(const Source& table, const std::byte* row, std::int64_t column) {
    if constexpr (N == 1) {
      return {{read<T>(row + (column * table.column_stride))}};
    } else {
      return *reinterpret_cast<const Raw*>(row + (column * sizeof(T)));
    }
  }

  __device__ static Real decode(const Raw& raw, int k) { return widen(raw.at[k]); }
};

template <int kBits, int N>
struct PackedRow {
  using Real = float;
  using Factor = std::conditional_t<kBits == 8, float, Float16>;
  struct Raw {
    std::uint32_t codes;
    Factor scale;
    Factor bias;
  };
  static constexpr int kColumns = N;

  __device__ static Raw fetch(const Source& table, const std::byte* row, std::int64_t column) {
    const std::int64_t first = column * kBits / 8;
    const std::int64_t trailer = table.width * kBits / 8;
    if constexpr (N == 1) {
      const std::int64_t step = table.column_stride;
      return {static_cast<std::uint32_t>(row[first * step]) >> (column * kBits % 8),
              read_bytes<Factor>(row + (trailer * step), step),
              read_bytes<Factor>(row + ((trailer + std::int64_t{sizeof(Factor)}) * step), step)};
    } else {
      using Codes = std::conditional_t<kBits == 8, std::uint32_t, std::uint16_t>;
      const auto* factors = reinterpret_cast<const Factor*>(row + trailer);
      return {*reinterpret_cast<const Codes*>(row + first), factors[0], factors[1]};
    }
  }

  __device__ static Real decode(const Raw& raw, int k) {
    const auto code = static_cast<float>((raw.codes >> (k * kBits)) & ((1U << kBits) - 1));
    return fmaf(code, widen(raw.scale), widen(raw.bias));
  }
};

}  // namespace hotrow::cuda
