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
  HOTROW_INLINE static V apply(V sum, V value, const Real* /*weights*/, std::int64_t /*i*/,
                               bool /*first*/) {
    return sum + value;
  }
};

struct AddWeighted {
  template <class V, class Real>
  HOTROW_INLINE static V apply(V sum, V value, const Real* weights, std::int64_t i,
                               bool /*first*/) {
    return multiply_add(splat(weights[i]), value, sum);
  }
};

struct KeepLargest {
  template <class V, class Real>
  HOTROW_INLINE static V apply(V best, V value, const Real* /*weights*/, std::int64_t /*i*/,
                               bool first) {
    return first ? value : (beats(value, best) ? value : best);
  }
};

template <class Row, class Combine, class Block>
[[gnu::noinline, gnu::flatten]] void pool_block(const FeatureBags& feature, std::int64_t first,
                                                std::int64_t last, std::int64_t last_id,
                                                const PooledRows& out, const Block block) {
  using Real = typename Row::Real;
  const TableRows table = feature.table;
  const std::int64_t* ids = feature.bags.ids;
  const std::int64_t skip = feature.skip;
  const auto* weights = static_cast<const Real*>(feature.bags.weights);
  const std::int64_t ahead = look_ahead(table.width * Row::kBits / 8);
  const bool narrow = kIsHalf<typename Row::Stored> && out.dtype == table.dtype;

  for (std::int64_t bag = first; bag < last; ++bag) {
    typename Block::Sums sums{};
    const std::int64_t begin = feature.bags.offsets[bag];
    const std::int64_t end = feature.bags.offsets[bag + 1];
    std::int64_t skipped = 0;
    for (std::int64_t i = begin; i < end; ++i) {
      if (i + ahead <= last_id) [[likely]] {
        block.template prefetch_from<Row::kBits>(table.data + (ids[i + ahead] * table.stride),
                                                 Row::kTrailer);
      }
      if (ids[i] == skip) [[unlikely]] {
        ++skipped;
        continue;
      }
      const Row row(table.data + (ids[i] * table.stride), table.width);
      block.each(sums, [&](auto& sum, auto at, int lanes) {
        sum = Combine::apply(sum, row.load(at, lanes), weights, i, i - begin == skipped);
      });
    }
    const std::int64_t size = end - begin - skipped;
    std::byte* to = out.data + (bag * out.stride);
    if (!narrow) block.template prefetch_from<8 * sizeof(Real)>(displaced(to, 8 * out.stride));
    block.each(sums, [&](auto& sum, auto at, int lanes) {
      if (feature.bags.mode == Pooling::kMean && size > 1) sum /= static_cast<Real>(size);
      if (narrow) {
        store<typename Row::Stored>(to + (at * 2), sum, lanes);
      } else {
        store<Real>(to + (at * sizeof(Real)), sum, lanes);
      }
    });
  }
}

template <class Row>
void pool_rows(const FeatureBags& feature, std::int64_t first, std::int64_t last,
               const PooledRows& out) {
  const BagList& bags = feature.bags;
  const std::int64_t last_id = bags.offsets[bags.batch] - 1;
  for_each_strip<typename Row::Real>(
      first, last, feature.table.width, [&](auto begin, auto end, auto block) {
        if (bags.mode == Pooling::kMax) {
          pool_block<Row, KeepLargest>(feature, begin, end, last_id, out, block);
        } else if (bags.weights != nullptr) {
          pool_block<Row, AddWeighted>(feature, begin, end, last_id, out, block);
        } else {
          pool_block<Row, Add>(feature, begin, end, last_id, out, block);
        }
      });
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
