// Adds up the terms of each group: the step that gradients and optimisers share.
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

/// Terms that are looked up by position, through offsets, and scaled.
template <class T>
struct IndirectTerms {
  const Terms& terms;

  [[nodiscard]] HOTROW_INLINE const T* row(std::uint64_t position) const {
    return reinterpret_cast<const T*>(terms.data) + terms.offsets[position];
  }
  template <class V>
  [[nodiscard]] HOTROW_INLINE V add(V sum, V term, std::uint64_t position) const {
    if (terms.scales == nullptr) return sum + term;
    return multiply_add(splat(static_cast<const Sum<T>*>(terms.scales)[position]), term, sum);
  }
};

/// Terms that an entry points to directly.
template <class T>
struct DirectTerms {
  const T* data;
  std::int64_t pitch;

  [[nodiscard]] HOTROW_INLINE const T* row(std::uint64_t at) const { return data + (at * pitch); }
  template <class V>
  [[nodiscard]] HOTROW_INLINE V add(V sum, V term, std::uint64_t /*at*/) const {
    return sum + term;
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
  const auto add_terms = [&](typename Block::Sums& sums, std::int64_t end) {
    do {
      block.template prefetch_from<8 * sizeof(T)>(
          source.row(groups.entries[min(entry + ahead, last_entry)] & groups.position_mask));
      const std::uint64_t position = groups.entries[entry] & groups.position_mask;
      const T* term = source.row(position);
      block.each(sums, [&](auto& sum, auto at, int lanes) {
        sum = source.add(sum, load<T>(term + at, lanes), position);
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
    add_terms(sums, target.into == SumInto::kAddToRows ? end : min(end, entry + kPieceTerms));
    while (entry < end) [[unlikely]] {
      typename Block::Sums piece{};
      add_terms(piece, min(end, entry + kPieceTerms));
      for (int v = 0; v < Block::kVectors; ++v) sums[v] += piece[v];
    }
    block.each(sums, [&](auto& sum, auto at, int lanes) { store<Out>(out + at, sum, lanes); });
  }
}

/// The gradient of a maximum: an element counts only for the position that won it.
template <class T, class Out>
void sum_winners(const Groups& groups, std::int64_t group, const Terms& terms, Out* out) {
  for_each_vector<T>(terms.width, [&](std::int64_t at, int lanes) {
    Vec<T> sum{};
    Vec<T> pieces{};
    for (std::int64_t entry = groups.starts[group]; entry < groups.starts[group + 1]; ++entry) {
      if ((entry - groups.starts[group]) % kPieceTerms == 0) {
        pieces += sum;
        sum = Vec<T>{};
      }
      const auto position = static_cast<std::int64_t>(groups.entries[entry] & groups.position_mask);
      const std::int64_t start = terms.offsets[position] + at;
      Vec<T> won{};
      for (int i = 0; i < lanes; ++i) won[i] = terms.winners[start + i] == position ? 1 : 0;
      sum += won != 0 ? load<T>(terms.data + (start * sizeof(T)), lanes) : Vec<T>{};
    }
    store<Out>(out + at, pieces + sum, lanes);
  });
}

template <class T, class Out>
void sum_typed(const Groups& groups, std::int64_t first, std::int64_t last, const Terms& terms,
               SumInto into, std::byte* out) {
  const Target<Out> target{reinterpret_cast<Out*>(out), first, into};
  const auto sum_from = [&](const auto& source) {
    for_each_strip<Sum<T>>(first, last, terms.width, [&](auto begin, auto end, auto block) {
      sum_block<T>(groups, begin, end, source, terms.width, target, block);
    });
  };
  // Only bags have offsets, and their terms are of the type of sums.
  if constexpr (std::is_floating_point_v<T>) {
    if (terms.winners != nullptr) {
      for (std::int64_t group = first; group < last; ++group) {
        sum_winners<T>(groups, group, terms, target.row(groups, group, terms.width));
      }
      return;
    }
    if (terms.offsets != nullptr && !groups.by_offset) return sum_from(IndirectTerms<T>{terms});
  }
  sum_from(
      DirectTerms<T>{reinterpret_cast<const T*>(terms.data), groups.by_offset ? 1 : terms.width});
}

}  // namespace

void sum_groups(const Groups& groups, std::int64_t first, std::int64_t last, const Terms& terms,
                SumInto into, std::byte* out, DType out_type) {
  const auto run = [&]<class Out>(Out) {
    if (terms.dtype == out_type) {
      sum_typed<Out, Out>(groups, first, last, terms, into, out);
    } else {
      sum_typed<Sum<Out>, Out>(groups, first, last, terms, into, out);
    }
  };
  // Integers are added unsigned, so that they wrap as NumPy's do.
  if (terms.dtype == DType::kInt32) {
    run(std::uint32_t{});
  } else if (terms.dtype == DType::kInt64) {
    run(std::uint64_t{});
  } else {
    visit_float(out_type, run);
  }
}

}  // namespace hotrow::cpu::HOTROW_ISA
