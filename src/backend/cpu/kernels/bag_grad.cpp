// The parts of a bag's gradient that read the table.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/formats.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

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
