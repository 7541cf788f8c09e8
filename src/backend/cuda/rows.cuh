// Bags and their tables, as kernels read them. A row format's `fetch` only loads, so that a lane
// can have several rows on their way before it `decode`s the first.
#pragma once

#include "backend/cuda/formats.cuh"
#include "backend/cuda/report.cuh"

namespace hotrow::cuda {

/// A feature's table.
struct Source {
  const std::byte* data;
  std::int64_t height;
  std::int64_t width;
  std::int64_t row_stride;
  std::int64_t column_stride;
  std::int64_t skip;
  std::int64_t column;  ///< Where its part of a pooled row starts
  std::int64_t number;  ///< Among the batch's tables
  Pooling mode;

  __device__ const std::byte* row(std::int64_t id) const { return data + (id * row_stride); }
  /// False for padding, and for a bad id.
  __device__ bool has(std::int64_t id) const { return id != skip && is_below(id, height); }
};

inline std::int64_t widest_of(std::span<const Feature> features) {
  return std::ranges::max(features, {}, &Feature::width).width;
}

/// Positions in a list of ids.
struct IdSpan {
  std::int64_t begin;
  std::int64_t end;
};

/// A batch of bags. Making one launches the check of its offsets, and adopts that of its ids.
struct DeviceBags : BagList {
  DeviceBags(const CudaBackend& device, std::span<const Feature> all, const BagList& bags)
      : BagList(bags),
        features(device, sources_of(all)),
        bad_offsets(device.checks().screen_offsets(Ids(offsets, count() + 1), id_count)),
        reporter(device.checks().adopt_ids(bags.ids)) {}

  [[nodiscard]] HOTROW_INLINE std::int64_t count() const { return batch * features.size; }

  /// After a bad offset no id can be trusted to its bag, or to its table: every bag is empty.
  __device__ bool are_void() const { return bad_offsets != nullptr && *bad_offsets != 0; }

  /// The ids of `bags` bags in a row.
  __device__ IdSpan span(std::int64_t first_bag, std::int64_t bags = 1) const {
    const IdSpan given{offsets[first_bag], offsets[first_bag + bags]};
    return are_void() ? IdSpan{0, 0} : given;
  }

  __device__ std::int64_t feature_of(std::int64_t bag) const {
    return bag < batch ? 0 : bag / batch;
  }

  /// The team shares the reading, which also brings the ids into the cache.
  __device__ void check_ids(const Source& table, IdSpan own, Team team) const {
    bool good = true;
#pragma unroll 4
    for (std::int64_t at = own.begin + team.lane; at < own.end; at += team.size) {
      good &= is_below(ids[at], table.height);
    }
    if (!good) report_ids(reporter, ids, own.begin, own.end, table.height, table.number);
  }

  List<Source> features;
  const int* bad_offsets;
  Reporter reporter;

 private:
  static std::vector<Source> sources_of(std::span<const Feature> all) {
    std::vector<Source> sources;
    for (const Feature& feature : all) {
      const ConstView& table = *feature.table;
      sources.push_back({table.data(), table.dim(0), feature.width, table.strides()[0],
                         table.strides()[1], feature.skip, feature.column, feature.number,
                         feature.mode});
    }
    return sources;
  }
};

/// `load`, from a row whose elements lie `step` bytes apart, at any address.
template <class T, int N, bool kWhole>
__device__ Pack<T, N> load_strided(const std::byte* row, std::int64_t first, std::int64_t width,
                                   std::int64_t step) {
  Pack<T, N> pack{};
  if (kWhole || (step == sizeof(T) && are_aligned(sizeof(T), row))) {
    pack = load<N, kWhole>(reinterpret_cast<const T*>(row) + first, width - first);
  } else {
    for (int k = 0; k < N; ++k) {
      if (first + k < width) pack.at[k] = read<T>(row + ((first + k) * step));
    }
  }
  return pack;
}

template <class T>
struct PlainRow {
  using Real = Sum<T>;
  using Stored = T;
  static constexpr int kColumns = kPackColumns<T>;
  static constexpr int kAlignment = 16;
  using Raw = Pack<T, kColumns>;

  template <bool kWhole>
  __device__ static Raw fetch(const Source& table, std::int64_t id, std::int64_t column) {
    return load_strided<T, kColumns, kWhole>(table.row(id), column, table.width,
                                             table.column_stride);
  }

  __device__ static Pack<Real, kColumns> decode(const Raw& raw) { return widen(raw); }
};

/// The scale and the bias take as many bytes as eight codes, so a row is aligned to no more.
template <int kBits>
struct PackedRow {
  using Real = float;
  using Stored = float;
  static constexpr int kColumns = 8;
  static constexpr int kAlignment = kBits;
  using Bytes = Pack<std::uint8_t, kBits>;
  struct Raw {
    Bytes codes;
    Bytes trailer;
  };

  template <bool kWhole>
  __device__ static Raw fetch(const Source& table, std::int64_t id, std::int64_t column) {
    const std::int64_t code_bytes = table.width * kBits / 8;
    const auto bytes = [&](std::int64_t first, std::int64_t end) {
      return load_strided<std::uint8_t, kBits, kWhole>(table.row(id), first, end,
                                                       table.column_stride);
    };
    return {bytes(column * kBits / 8, code_bytes), bytes(code_bytes, code_bytes + kBits)};
  }

  __device__ static Pack<Real, kColumns> decode(const Raw& raw) {
    std::conditional_t<kBits == 8, float, Float16> factors[2];
    memcpy(factors, &raw.trailer, sizeof(factors));
    Pack<Real, kColumns> values;
    for (int k = 0; k < kColumns; ++k) {
      const unsigned code = (raw.codes.at[k * kBits / 8] >> (k * kBits % 8)) & ((1U << kBits) - 1);
      values.at[k] = fmaf(static_cast<float>(code), widen(factors[0]), widen(factors[1]));
    }
    return values;
  }
};

}  // namespace hotrow::cuda
