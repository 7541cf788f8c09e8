#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/block.h"
#include "backend/cpu/simd/rows.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

struct Add {
  static constexpr double kStart = 0;
  template <class V>
  HOTROW_INLINE static V apply(V sum, V value, V weight) {
    return multiply_add(weight, value, sum);
  }
};

struct KeepLargest {
  static constexpr double kStart = -__builtin_inf();
  template <class V>
  HOTROW_INLINE static V apply(V best, V value, V /*weight*/) {
    return beats(value, best) ? value : best;
  }
};

/// Pools the bags of one feature, from rows of one format.
template <class Row>
class Pooler {
 public:
  using Real = typename Row::Real;
  using V = Vec<Real>;

  Pooler(const FeatureBags& feature, const PooledRows& out)
      : table_(feature.table),
        bags_(feature.bags),
        out_(out),
        skip_(feature.skip),
        mode_(feature.mode),
        last_id_(bags_.offsets[bags_.batch] - 1) {}

  /// For rows that fit the registers.
  template <class Block>
  [[gnu::noinline, gnu::flatten]] static void sum_short(const Pooler self, std::int64_t first,
                                                        std::int64_t last, const Block block) {
    // No earlier id has asked for the first rows, which in a small batch are most of them.
    const std::int64_t start = self.bags_.offsets[first];
    for (std::int64_t i = start; i < min(start + self.ahead_, self.bags_.offsets[last]); ++i) {
      block.template prefetch_start<Row::kBits>(self.coming_row(i - self.ahead_),
                                                self.table_.is_large);
    }
    for (std::int64_t bag = first; bag < last; ++bag) {
      typename Block::Sums sums{};
      const std::int64_t end = self.bags_.offsets[bag + 1];
      std::int64_t size = end - self.bags_.offsets[bag];
      for (std::int64_t i = end - size; i < end; ++i) {
        const std::byte* coming = self.coming_row(i);
        block.template prefetch_start<Row::kBits>(coming, self.table_.is_large);
        if (self.needs_end_) prefetch(coming + self.row_bytes_ - 1);
        if (self.bags_.ids[i] == self.skip_) [[unlikely]] {
          --size;
          continue;
        }
        const Row row = self.row(i);
        const V weight = self.weight(i);
        block.each(sums, [&](V& sum, auto at, int lanes) {
          sum = Add::apply(sum, row.load(at, lanes), weight);
        });
      }
      if (!self.narrows()) {
        block.template prefetch_start<8 * sizeof(Real)>(
            displaced(self.out_.data, (bag + kBagsAhead) * self.out_.stride));
      }
      block.each(sums, [&](V& sum, auto at, int lanes) { self.finish(bag, size, sum, at, lanes); });
    }
  }

  /// For any rows. Several are read side by side, since the CPU follows each as a stream of its
  /// own, and so has more lines on their way than prefetching alone could.
  template <class Combine>
  [[gnu::noinline, gnu::flatten]] static void pool_long(const Pooler self, std::int64_t bag) {
    constexpr int kTogether = 4;
    constexpr std::int64_t kColumns = 8192 / sizeof(Real);
    for (std::int64_t column = 0; column < self.table_.width; column += kColumns) {
      const std::int64_t columns = min(kColumns, self.table_.width - column);
      V sums[kColumns / kLanes<Real>];
      for (int v = 0; v * kLanes<Real> < columns; ++v) sums[v] = splat<Real>(Combine::kStart);
      std::int64_t waiting[kTogether];
      std::uint64_t size = 0;
      for (std::int64_t i = self.bags_.offsets[bag]; i < self.bags_.offsets[bag + 1]; ++i) {
        if (self.bags_.ids[i] == self.skip_) continue;
        waiting[size++ % kTogether] = i;
        if (size % kTogether != 0) continue;
        self.combine<Combine>(sums, column, columns, waiting[0], waiting[1], waiting[2], i);
      }
      for (std::uint64_t k = 0; k < size % kTogether; ++k) {
        self.combine<Combine>(sums, column, columns, waiting[k]);
      }
      for_each_vector<Real>(columns, [&](std::int64_t at, int lanes) {
        const V pooled = size > 0 ? sums[at / kLanes<Real>] : V{};
        self.finish(bag, static_cast<std::int64_t>(size), pooled, column + at, lanes);
      });
    }
  }

 private:
  static constexpr std::int64_t kBagsAhead = 8;  // For the output

  [[nodiscard]] HOTROW_INLINE Row row(std::int64_t i) const {
    return {table_.data + (bags_.ids[i] * table_.stride), table_.width};
  }

  [[nodiscard]] HOTROW_INLINE const std::byte* coming_row(std::int64_t i) const {
    return table_.data + (bags_.ids[min(i + ahead_, last_id_)] * table_.stride);
  }

  [[nodiscard]] HOTROW_INLINE V weight(std::int64_t i) const {
    if (bags_.weights == nullptr) return splat<Real>(1);
    return splat(static_cast<const Real*>(bags_.weights)[i]);
  }

  [[nodiscard]] HOTROW_INLINE bool narrows() const {
    return kIsHalf<typename Row::Stored> && out_.dtype == table_.dtype;
  }

  /// Adds some columns of the rows at these positions to `sums`, in order.
  template <class Combine, class... Positions>
  HOTROW_INLINE void combine(V* sums, std::int64_t column, std::int64_t columns,
                             Positions... positions) const {
    const Row rows[] = {row(positions)...};
    const V weights[] = {weight(positions)...};
    const std::byte* const coming[] = {coming_row(positions)...};
    for_each_vector<Real>(columns, [&](std::int64_t at, int lanes) {
      const std::int64_t byte = ((column + at) * Row::kBits) >> 3;
      if (byte % 64 == 0) {
        for (const std::byte* next : coming) prefetch(next + byte, table_.is_large);
      }
      V& sum = sums[static_cast<std::uint64_t>(at) / kLanes<Real>];
#pragma GCC unroll 4
      for (std::size_t k = 0; k < sizeof...(Positions); ++k) {
        sum = Combine::apply(sum, rows[k].load(column + at, lanes), weights[k]);
      }
    });
    for (const std::byte* next : coming) prefetch(next + row_bytes_ - 1);
  }

  HOTROW_INLINE void finish(std::int64_t bag, std::int64_t size, V pooled, std::int64_t at,
                            int lanes) const {
    std::byte* to = out_.data + (bag * out_.stride);
    if (mode_ == Pooling::kMean && size > 1) pooled /= static_cast<Real>(size);
    if (narrows()) {
      store<typename Row::Stored>(to + (at * 2), pooled, lanes);
    } else {
      store<Real>(to + (at * sizeof(Real)), pooled, lanes);
    }
  }

  TableRows table_;
  BagList bags_;
  PooledRows out_;
  std::int64_t skip_;
  Pooling mode_;
  std::int64_t last_id_;
  std::int64_t row_bytes_ = (table_.width * Row::kBits / 8) + Row::kTrailer;
  std::int64_t ahead_ =
      table_.is_large ? far_ahead(row_bytes_) : look_ahead(row_bytes_ - Row::kTrailer);
  bool needs_end_ = Row::kTrailer > 0 || straddles_lines(table_.data, table_.stride, row_bytes_);
};

template <class Row>
void pool_rows(const FeatureBags& feature, std::int64_t first, std::int64_t last,
               const PooledRows& out) {
  using Real = typename Row::Real;
  const Pooler<Row> pooler(feature, out);
  if (feature.mode == Pooling::kMax) {
    for (auto bag = first; bag < last; ++bag)
      Pooler<Row>::template pool_long<KeepLargest>(pooler, bag);
  } else if (feature.table.width > kMostVectors * kLanes<Real>) {
    for (auto bag = first; bag < last; ++bag) Pooler<Row>::template pool_long<Add>(pooler, bag);
  } else {
    visit_block<Real>(feature.table.width,
                      [&](auto block) { Pooler<Row>::sum_short(pooler, first, last, block); });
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

}  // namespace hotrow::cpu::HOTROW_ISA
