// A team pools each bag. A bad id is left out, as padding is.
#include "backend/cuda/rows.cuh"

namespace hotrow::cuda {
namespace {

constexpr int kRowsInFlight = 4;

/// A team takes several short bags in a row, so that it too has several rows on their way.
template <class Row, bool kWhole>
struct PoolBags {
  using Real = typename Row::Real;
  using Stored = typename Row::Stored;
  static constexpr int kColumns = Row::kColumns;
  using Values = Pack<Real, kColumns>;

  DeviceBags bags;
  int bags_each;
  std::int64_t teams_each;  ///< For a feature
  std::byte* out;
  bool out_is_wide;  ///< Of type `Real`, and else `Stored`
  std::int64_t out_width;

  __device__ void operator()(std::int64_t item, Team team) const {
    const std::int64_t feature = item < teams_each ? 0 : item / teams_each;
    const std::int64_t sample = (item - (feature * teams_each)) * bags_each;
    const int count =
        bags.batch - sample < bags_each ? static_cast<int>(bags.batch - sample) : bags_each;
    const std::int64_t first = (feature * bags.batch) + sample;
    const Source& table = bags.features[feature];
    const IdSpan ids = bags.span(first, count);
    bags.check_ids(table, ids, team);
    const std::int64_t start = (sample * out_width) + table.column;
    for (std::int64_t at = team.lane * kColumns; at < table.width; at += team.size * kColumns) {
      pool(table, bags.offsets + first + 1, count, ids, at, start + at);
    }
  }

  /// Pools some columns of the `count` bags that end at `ends`, into element `to` on.
  __device__ void pool(Source table, const std::int64_t* ends, int count, IdSpan span,
                       std::int64_t column, std::int64_t to) const {
    Values pooled{};
    std::int64_t size = 0;
    std::int64_t bag_end = *ends;
    const auto finish_bag = [&] {
      write(pooled, table.mode == Pooling::kMean ? size : 1, to, table.width - column);
      pooled = {};
      size = 0;
      to += out_width;
      --count;
    };
    for (std::int64_t first = span.begin; first < span.end; first += kRowsInFlight) {
      std::int64_t ids[kRowsInFlight];
      typename Row::Raw rows[kRowsInFlight] = {};
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        ids[i] = first + i < span.end ? bags.ids[first + i] : kNoId;
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (table.has(ids[i])) rows[i] = Row::template fetch<kWhole>(table, ids[i], column);
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        if (!table.has(ids[i])) continue;
#pragma unroll 1
        for (; first + i >= bag_end; bag_end = *++ends) finish_bag();
        combine(table.mode, pooled, Row::decode(rows[i]), first + i, size++ == 0);
      }
    }
#pragma unroll 1
    while (count > 0) finish_bag();  // NOLINT(bugprone-infinite-loop): it counts down
  }

  __device__ void combine(Pooling mode, Values& pooled, const Values& row, std::int64_t position,
                          bool is_first) const {
    if (mode == Pooling::kMax) {
      for (int k = 0; k < kColumns; ++k) {
        if (is_first || beats(row.at[k], pooled.at[k])) pooled.at[k] = row.at[k];
      }
      return;
    }
    const Real weight =
        bags.weights != nullptr ? static_cast<const Real*>(bags.weights)[position] : 1;
    for (int k = 0; k < kColumns; ++k) pooled.at[k] = fma(weight, row.at[k], pooled.at[k]);
  }

  __device__ void write(Values pooled, std::int64_t divisor, std::int64_t to,
                        std::int64_t left) const {
    if (divisor > 1) {
      for (int k = 0; k < kColumns; ++k) pooled.at[k] /= static_cast<Real>(divisor);
    }
    if (std::is_same_v<Real, Stored> || out_is_wide) {
      store<kWhole>(reinterpret_cast<Real*>(out) + to, pooled, left);
    } else {
      store<kWhole>(reinterpret_cast<Stored*>(out) + to, narrow<Stored>(pooled), left);
    }
  }
};

template <class T>
struct DotBags {
  DeviceBags bags;
  const Sum<T>* grad;
  std::int64_t grad_width;
  T* out;

  __device__ void operator()(std::int64_t bag, Team team) const {
    const Source table = bags.features[bags.feature_of(bag)];
    const IdSpan ids = bags.span(bag);
    bags.check_ids(table, ids, team);
    const Sum<T>* pooled = grad + (bag % bags.batch * grad_width) + table.column;
    for (std::int64_t i = ids.begin; i < ids.end; ++i) {
      if (!table.has(bags.ids[i])) continue;
      Sum<T> products = 0;
      for (std::int64_t at = team.lane; at < table.width; at += team.size) {
        const T value = read<T>(table.row(bags.ids[i]) + (at * table.column_stride));
        products = fma(widen(value), pooled[at], products);
      }
      products = team.sum(products);
      if (team.lane == 0) out[i] = narrow<T>(products);
    }
  }
};

template <class Row>
void pool_rows(const CudaBackend& device, std::span<const Feature> features, const BagList& list,
               const View& out) {
  const auto has_whole_packs = [](const Feature& feature) {
    const ConstView& table = *feature.table;
    return feature.width % Row::kColumns == 0 && table.strides()[1] == size_of(table.dtype()) &&
           are_aligned(Row::kAlignment, table.data(), table.strides()[0]);
  };
  const DeviceBags bags(device, features, list);
  const std::int64_t mean_length = std::max<std::int64_t>(1, bags.id_count / bags.count());
  const auto bags_each = static_cast<int>(divide_up(kRowsInFlight, mean_length));
  const std::int64_t teams_each = divide_up(bags.batch, bags_each);
  const bool out_is_wide = size_of(out.dtype()) == sizeof(typename Row::Real);
  visit_flag(std::ranges::all_of(features, has_whole_packs) && are_aligned(16, out.data()),
             [&](auto whole) {
               for_each_team(device, teams_each * bags.features.size,
                             divide_up(widest_of(features), Row::kColumns),
                             PoolBags<Row, decltype(whole)::value>{
                                 bags, bags_each, teams_each, out.data(), out_is_wide, out.dim(1)});
             });
}

}  // namespace

void CudaBackend::pool(std::span<const Feature> features, const BagList& bags,
                       const View& out) const {
  if (out.size() == 0) return;
  if (features.front().bits == 8) return pool_rows<PackedRow<8>>(*this, features, bags, out);
  if (features.front().bits == 4) return pool_rows<PackedRow<4>>(*this, features, bags, out);
  visit_float(features.front().table->dtype(), [&](auto stored) {
    pool_rows<PlainRow<decltype(stored)>>(*this, features, bags, out);
  });
}

void CudaBackend::dot_bags(std::span<const Feature> features, const BagList& bags,
                           const ConstView& grad, const View& out) const {
  const DeviceBags batch(*this, features, bags);
  zero(out);
  visit_float(out.dtype(), [&](auto stored) {
    using T = decltype(stored);
    for_each_team(*this, batch.count(), widest_of(features),
                  DotBags<T>{batch, grad.as<Sum<T>>(), grad.dim(1), out.as<T>()});
  });
}

}  // namespace hotrow::cuda
