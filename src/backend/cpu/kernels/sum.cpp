// Adds up the addends of each group: the step that gradients and optimisers share.
#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/block.h"

namespace hotrow::cpu::HOTROW_ISA {
namespace {

/// Where the sums of groups from `first` on go.
template <class Out>
struct Target {
  Out* data;
  std::int64_t first;
  SumInto into;

  [[nodiscard]] HOTROW_INLINE Out* row(const Groups& groups, std::int64_t group,
                                       std::int64_t width) const {
    return data + ((into == SumInto::kList ? group - first : groups.rows[group]) * width);
  }
};

/// Addends that are looked up by position, through offsets, and scaled.
template <class T>
struct IndirectAddends {
  const Addends& addends;

  [[nodiscard]] HOTROW_INLINE const T* row(std::uint64_t position) const {
    return reinterpret_cast<const T*>(addends.data) + addends.offsets[position];
  }
  template <class V>
  [[nodiscard]] HOTROW_INLINE V add(V sum, V addend, std::uint64_t position) const {
    if (addends.scales == nullptr) return sum + addend;
    return multiply_add(splat(static_cast<const Sum<T>*>(addends.scales)[position]), addend, sum);
  }
};

/// Addends that an entry points to directly.
template <class T>
struct DirectAddends {
  const T* data;
  std::int64_t pitch;

  [[nodiscard]] HOTROW_INLINE const T* row(std::uint64_t at) const { return data + (at * pitch); }
  template <class V>
  [[nodiscard]] HOTROW_INLINE V add(V sum, V addend, std::uint64_t /*at*/) const {
    return sum + addend;
  }
};

template <class T, class Out, class Source, class Block>
[[gnu::noinline, gnu::flatten]] void sum_block(const Groups groups, std::int64_t first,
                                               std::int64_t last, const Source source,
                                               std::int64_t width, const Target<Out> target,
                                               const Block block) {
  const std::int64_t ahead = look_ahead(width * sizeof(T));
  const std::int64_t last_entry = groups.starts[groups.count] - 1;
  std::int64_t entry = groups.starts[first];
  const auto add_addends = [&](typename Block::Sums& sums, std::int64_t end) {
    do {
      block.template prefetch_from<8 * sizeof(T)>(
          source.row(groups.entries[min(entry + ahead, last_entry)] & groups.position_mask));
      const std::uint64_t position = groups.entries[entry] & groups.position_mask;
      const T* addend = source.row(position);
      block.each(sums, [&](auto& sum, auto at, int lanes) {
        sum = source.add(sum, load<T>(addend + at, lanes), position);
      });
    } while (++entry < end);
  };
  for (std::int64_t group = first; group < last; ++group) {
    typename Block::Sums sums;
    Out* out = target.row(groups, group, width);
    if (target.into != SumInto::kList && group + ahead < groups.count) {
      block.template prefetch_from<8 * sizeof(Out)>(target.row(groups, group + ahead, width));
    }
    block.each(sums, [&](auto& sum, auto at, int lanes) {
      sum = target.into == SumInto::kAddToRows ? load<Out>(out + at, lanes) : Vec<Sum<T>>{};
    });
    const std::int64_t end = groups.starts[group + 1];
    add_addends(sums, target.into == SumInto::kAddToRows ? end : min(end, entry + kPieceAddends));
    while (entry < end) [[unlikely]] {  // NOLINT(bugprone-infinite-loop): the lambda moves on
      typename Block::Sums piece{};
      add_addends(piece, min(end, entry + kPieceAddends));
      for (int v = 0; v < Block::kVectors; ++v) sums[v] += piece[v];
    }
    block.each(sums, [&](auto& sum, auto at, int lanes) { store<Out>(out + at, sum, lanes); });
  }
}

/// The gradient of a maximum: an element counts only for the position that won it.
template <class T, class Out>
void sum_winners(const Groups& groups, std::int64_t group, const Addends& addends, Out* out) {
  for_each_vector<T>(addends.width, [&](std::int64_t at, int lanes) {
    Vec<T> sum{};
    Vec<T> pieces{};
    for (std::int64_t entry = groups.starts[group]; entry < groups.starts[group + 1]; ++entry) {
      if ((entry - groups.starts[group]) % kPieceAddends == 0) {
        pieces += sum;
        sum = Vec<T>{};
      }
      const auto position = static_cast<std::int64_t>(groups.entries[entry] & groups.position_mask);
      const std::int64_t start = addends.offsets[position] + at;
      Vec<T> won{};
      for (int i = 0; i < lanes; ++i) won[i] = addends.winners[start + i] == position ? 1 : 0;
      sum += won != 0 ? load<T>(addends.data + (start * sizeof(T)), lanes) : Vec<T>{};
    }
    store<Out>(out + at, pieces + sum, lanes);
  });
}

template <class T, class Out>
void sum_typed(const Groups& groups, std::int64_t first, std::int64_t last, const Addends& addends,
               SumInto into, std::byte* out) {
  const Target<Out> target{reinterpret_cast<Out*>(out), first, into};
  const auto sum_from = [&](const auto& source) {
    for_each_strip<Sum<T>>(first, last, addends.width, [&](auto begin, auto end, auto block) {
      sum_block<T>(groups, begin, end, source, addends.width, target, block);
    });
  };
  // Only bags have offsets, and their addends are of the type of sums.
  if constexpr (std::is_floating_point_v<T>) {
    if (addends.winners != nullptr) {
      for (std::int64_t group = first; group < last; ++group) {
        sum_winners<T>(groups, group, addends, target.row(groups, group, addends.width));
      }
      return;
    }
    if (addends.offsets != nullptr && !groups.by_offset)
      return sum_from(IndirectAddends<T>{addends});
  }
  sum_from(DirectAddends<T>{reinterpret_cast<const T*>(addends.data),
                            groups.by_offset ? 1 : addends.width});
}

}  // namespace

void sum_groups(const Groups& groups, std::int64_t first, std::int64_t last, const Addends& addends,
                SumInto into, std::byte* out, DType out_type) {
  const auto run = [&]<class Out>(Out) {
    if (addends.dtype == out_type) {
      sum_typed<Out, Out>(groups, first, last, addends, into, out);
    } else {
      sum_typed<Sum<Out>, Out>(groups, first, last, addends, into, out);
    }
  };
  // Integers are added unsigned, so that they wrap as NumPy's do.
  if (addends.dtype == DType::kInt32) {
    run(std::uint32_t{});
  } else if (addends.dtype == DType::kInt64) {
    run(std::uint64_t{});
  } else {
    visit_float(out_type, run);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
