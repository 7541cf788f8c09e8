// A team pools each bag. A bad id is left out, as padding is.
#include "backend/cuda/rows.cuh"

namespace hotrow::cuda {
namespace {

template <class Row>
struct PoolBags {
  using Real = typename Row::Real;
  static constexpr int kColumns = Row::kColumns;
  static constexpr int kTogether = 4;

  List<Source> features;
  BagList bags;
  std::byte* out;
  DType out_type;
  std::int64_t out_width;

  __device__ void operator()(std::int64_t bag, Team team) const {
    const std::int64_t number = bag < bags.batch ? 0 : bag / bags.batch;
    const Source table = features[number];
    const std::int64_t start = ((bag - (number * bags.batch)) * out_width) + table.column;
    for (std::int64_t at = team.lane * kColumns; at < table.width; at += team.size * kColumns) {
      store(out, out_type, start + at, pool(table, bags.offsets[bag], bags.offsets[bag + 1], at));
    }
  }

  __device__ Pack<Real, kColumns> pool(const Source& table, std::int64_t begin, std::int64_t end,
                                       std::int64_t column) const {
    Pack<Real, kColumns> pooled{};
    std::int64_t size = 0;
    for (std::int64_t first = begin; first < end; first += kTogether) {
      std::int64_t ids[kTogether];
      typename Row::Raw rows[kTogether] = {};
#pragma unroll
      for (int i = 0; i < kTogether; ++i) ids[i] = first + i < end ? bags.ids[first + i] : kNoId;
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        if (table.has(ids[i])) rows[i] = Row::fetch(table, table.row(ids[i]), column);
      }
#pragma unroll
      for (int i = 0; i < kTogether; ++i) {
        if (table.has(ids[i])) combine(pooled, rows[i], first + i, size++ == 0);
      }
    }
    if (bags.mode == Pooling::kMean && size > 1) {
      for (int k = 0; k < kColumns; ++k) pooled.at[k] /= static_cast<Real>(size);
    }
    return pooled;
  }

  __device__ void combine(Pack<Real, kColumns>& pooled, const typename Row::Raw& row,
                          std::int64_t position, bool is_first) const {
    const Real weight =
        bags.weights != nullptr ? static_cast<const Real*>(bags.weights)[position] : 1;
    for (int k = 0; k < kColumns; ++k) {
      const Real value = Row::decode(row, k);
      if (bags.mode != Pooling::kMax) {
        pooled.at[k] = fma(weight, value, pooled.at[k]);
      } else if (is_first || beats(value, pooled.at[k])) {
        pooled.at[k] = value;
      }
    }
  }
};

template <class T>
struct DotBags {
  List<Source> features;
  BagList bags;
  const Sum<T>* grad;
  std::int64_t grad_width;
  T* out;

  __device__ void operator()(std::int64_t bag, Team team) const {
    const Source table = features[bag / bags.batch];
    const Sum<T>* pooled = grad + (bag % bags.batch * grad_width) + table.column;
    for (std::int64_t i = bags.offsets[bag]; i < bags.offsets[bag + 1]; ++i) {
      if (!table.has(bags.ids[i])) continue;
      Sum<T> products = 0;
      for (std::int64_t at = team.lane; at < table.width; at += team.size) {
        const T value = PlainRow<T, 1>::fetch(table, table.row(bags.ids[i]), at).at[0];
        products = fma(widen(value), pooled[at], products);
      }
      products = team.sum(products);
      if (team.lane == 0) out[i] = narrow<T>(products);
    }
  }
};

bool rows_suit_packs(const Feature& feature) {
  const ConstView& table = *feature.table;
  const std::int64_t element = size_of(table.dtype());
  const auto starts = reinterpret_cast<std::uintptr_t>(table.data()) | table.strides()[0];
  const bool aligned = feature.bits == 4 ? starts % 2 == 0 : suit_packs(element, starts);
  return aligned && feature.width % kWide == 0 && table.strides()[1] == element;
}

}  // namespace

void CudaBackend::pool(std::span<const Feature> features, const BagList& bags,
                       const View& out) const {
  if (out.size() == 0) return;
  const auto run = [&](auto row) {
    using Row = decltype(row);
    for_each_team(
        *this, bags.batch * std::ssize(features), widest_of(features) / Row::kColumns,
        PoolBags<Row>{sources_of(*this, features), bags, out.data(), out.dtype(), out.dim(1)});
  };
  const bool wide = std::ranges::all_of(features, rows_suit_packs) &&
                    suit_packs(size_of(out.dtype()), out.data());
  visit_width(wide, [&](auto columns) {
    constexpr int kColumns = decltype(columns)::value;
    if (features.front().bits == 8) return run(PackedRow<8, kColumns>{});
    if (features.front().bits == 4) return run(PackedRow<4, kColumns>{});
    visit_float(features.front().table->dtype(),
                [&](auto stored) { run(PlainRow<decltype(stored), kColumns>{}); });
  });
}

void CudaBackend::dot_bags(std::span<const Feature> features, const BagList& bags,
                           const ConstView& grad, const View& out) const {
  zero(out);
  visit_float(out.dtype(), [&](auto stored) {
    using T = decltype(stored);
    for_each_team(
        *this, bags.batch * std::ssize(features), widest_of(features),
        DotBags<T>{sources_of(*this, features), bags, grad.as<Sum<T>>(), grad.dim(1), out.as<T>()});
  });
}

}  // namespace hotrow::cuda
