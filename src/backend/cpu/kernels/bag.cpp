#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/block.h"
#include "backend/cpu/simd/rows.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// A NaN wins, and among equals the one that is already there.
template <class V>
HOTROW_INLINE auto beats(V value, V best) {
  return (value > best) | ((value != value) & (best == best));  // NOLINT(misc-redundant-expression)
}

struct Add {
  template <class V, class Real>
  HOTROW_INLINE static V apply(V sum, V value, const Real* /*weight*/, bool /*first*/) {
    return sum + value;
  }
};

struct AddWeighted {
  template <class V, class Real>
  HOTROW_INLINE static V apply(V sum, V value, const Real* weight, bool /*first*/) {
    return multiply_add(splat(*weight), value, sum);
  }
};

struct KeepLargest {
  template <class V, class Real>
  HOTROW_INLINE static V apply(V best, V value, const Real* /*weight*/, bool first) {
    return first ? value : (beats(value, best) ? value : best);
  }
};

template <class Row, class Combine>
[[gnu::noinline, gnu::flatten]] void pool_typed(const FeatureBags feature, std::int64_t first,
                                                std::int64_t last, const PooledRows out) {
  using Real = typename Row::Real;
  constexpr bool kWeighted = std::is_same_v<Combine, AddWeighted>;
  const TableRows& table = feature.table;
  const BagList& bags = feature.bags;
  const auto* weights = static_cast<const Real*>(bags.weights);
  const std::int64_t row_bytes = (table.width * Row::kBits / 8) + Row::kTrailer;
  const std::int64_t ahead = look_ahead(row_bytes);
  const std::int64_t last_id = bags.offsets[last] - 1;
  const bool narrow = kIsHalf<typename Row::Stored> && out.dtype == table.dtype;
  const std::int64_t out_bytes = table.width * (narrow ? 2 : sizeof(Real));

  for (std::int64_t bag = first; bag < last; ++bag) {
    std::byte* to = out.data + (bag * out.stride);
    prefetch_row(displaced(to, 8 * out.stride), out_bytes);
    for_each_block<Real>(table.width, [&](auto block) {
      std::int64_t size = 0;
      for (std::int64_t i = bags.offsets[bag], end = bags.offsets[bag + 1]; i < end; ++i) {
        const std::byte* coming = table.data + (bags.ids[min(i + ahead, last_id)] * table.stride);
        block.template prefetch_from<Row::kBits>(coming);
        prefetch(coming + row_bytes - 1);
        if (bags.ids[i] == feature.skip) continue;
        const Row row(table.data + (bags.ids[i] * table.stride), table.width);
        block.each([&](auto& sum, auto at, int lanes) {
          sum = Combine::apply(sum, row.load(at, lanes), kWeighted ? weights + i : weights,
                               size == 0);
        });
        ++size;
      }
      block.each([&](auto& sum, auto at, int lanes) {
        if (bags.mode == Pooling::kMean && size > 1) sum /= static_cast<Real>(size);
        if (narrow) {
          store<typename Row::Stored>(to + (at * 2), sum, lanes);
        } else {
          store<Real>(to + (at * sizeof(Real)), sum, lanes);
        }
      });
    });
  }
}

template <class Row>
void pool_rows(const FeatureBags& feature, std::int64_t first, std::int64_t last,
               const PooledRows& out) {
  if (feature.bags.mode == Pooling::kMax) {
    pool_typed<Row, KeepLargest>(feature, first, last, out);
  } else if (feature.bags.weights != nullptr) {
    pool_typed<Row, AddWeighted>(feature, first, last, out);
  } else {
    pool_typed<Row, Add>(feature, first, last, out);
  }
}

template <class T>
void find_winners_typed(const FeatureBags feature, std::int64_t bag, std::int64_t shift,
                        std::int64_t* winners) {
  using V = Vec<Sum<T>>;
  const TableRows& table = feature.table;
  const BagList& bags = feature.bags;
  for_each_vector<Sum<T>>(table.width, [&](std::int64_t at, int lanes) {
    V best{};
    Lanes<std::int64_t, kLanesIn<V>> winner{};
    bool first = true;
    for (std::int64_t i = bags.offsets[bag]; i < bags.offsets[bag + 1]; ++i) {
      if (bags.ids[i] == feature.skip) continue;
      const V value = load<T>(table.data + (bags.ids[i] * table.stride) + (at * sizeof(T)), lanes);
      const auto wins = beats(value, best) | (first ? -1 : 0);
      best = wins ? value : best;
      winner ^= convert_lanes<std::int64_t>(wins) & (winner ^ (i + shift));
      first = false;
    }
    for (int lane = 0; lane < lanes; ++lane) winners[at + lane] = winner[lane];
  });
}

template <class T>
void dot_typed(const FeatureBags feature, std::int64_t bag, std::int64_t last_id,
               const Sum<T>* grad, T* out) {
  const TableRows& table = feature.table;
  const BagList& bags = feature.bags;
  const std::int64_t row_bytes = table.width * sizeof(T);
  for (std::int64_t i = bags.offsets[bag]; i < bags.offsets[bag + 1]; ++i) {
    const std::int64_t coming = bags.ids[min(i + look_ahead(row_bytes), last_id)];
    prefetch_row(table.data + (coming * table.stride), row_bytes);
    const std::byte* row = table.data + (bags.ids[i] * table.stride);
    Vec<Sum<T>> products{};
    for_each_vector<Sum<T>>(bags.ids[i] == feature.skip ? 0 : table.width,
                            [&](std::int64_t at, int lanes) {
                              products = multiply_add(load<T>(row + (at * sizeof(T)), lanes),
                                                      load<Sum<T>>(grad + at, lanes), products);
                            });
    store<T>(out + i, splat(reduce_sum(products)), 1);
  }
}

}  // namespace

void pool_bags(const FeatureBags& feature, std::int64_t first, std::int64_t last,
               const PooledRows& out) {
  if (feature.table.bits == 8) {
    pool_rows<ByteRow>(feature, first, last, out);
  } else if (feature.table.bits == 4) {
    pool_rows<NibbleRow>(feature, first, last, out);
  } else {
    visit_float(feature.table.dtype,
                [&]<class T>(T) { pool_rows<PlainRow<T>>(feature, first, last, out); });
  }
}

void find_winners(const FeatureBags& feature, std::int64_t first, std::int64_t last,
                  std::int64_t shift, std::int64_t* winners, std::int64_t pitch) {
  visit_float(feature.table.dtype, [&]<class T>(T) {
    for (std::int64_t bag = first; bag < last; ++bag) {
      find_winners_typed<T>(feature, bag, shift, winners + (bag * pitch));
    }
  });
}

void dot_bags(const FeatureBags& feature, std::int64_t first, std::int64_t last,
              const std::byte* grad, std::int64_t grad_stride, std::byte* out) {
  visit_float(feature.table.dtype, [&]<class T>(T) {
    for (std::int64_t bag = first; bag < last; ++bag) {
      dot_typed<T>(feature, bag, feature.bags.offsets[last] - 1,
                   reinterpret_cast<const Sum<T>*>(grad + (bag * grad_stride)),
                   reinterpret_cast<T*>(out));
    }
  });
}

}  // namespace hotrow::cpu::HOTROW_ISA
