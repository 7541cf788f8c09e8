// Adds up the terms of one group: the step that gradients and optimisers share.
#pragma once

#include "backend/cpu/kernels/kernels.h"
#include "backend/cpu/simd/block.h"
#include "backend/cpu/simd/memory.h"

namespace hotrow::cpu::HOTROW_ISA {

template <class T>
class GroupSum {
 public:
  HOTROW_INLINE GroupSum(const Groups& groups, const Terms& terms)
      : groups_(groups),
        terms_(terms),
        offsets_(groups.by_offset ? nullptr : terms.offsets),
        pitch_(groups.by_offset ? 1 : terms.width),
        last_entry_(groups.starts[groups.count] - 1),
        ahead_(look_ahead(terms.width * sizeof(T))) {}

  /// Writes the group's sum to `out`, on top of what is there if `add` is set.
  template <class Out>
  HOTROW_INLINE void operator()(std::int64_t group, Out* out, bool add) const {
    const std::int64_t begin = groups_.starts[group];
    const std::int64_t end = groups_.starts[group + 1];
    if (terms_.winners != nullptr) {
      sum_winners(begin, end, out, add);
      return;
    }
    for_each_block<Real>(terms_.width, [&](auto block) __attribute__((always_inline)) {
      if (add) block.each([&](auto& sum, auto at, int lanes) { sum = load<Out>(out + at, lanes); });
      for (std::int64_t entry = begin; entry < end; ++entry) {
        const T* coming = data() + offset(position(min(entry + ahead_, last_entry_)));
        block.template prefetch_from<8 * sizeof(T)>(coming);
        prefetch(coming + terms_.width - 1);
        const std::int64_t from = position(entry);
        const T* term = data() + offset(from);
        if (terms_.scales == nullptr) {
          block.each([&](auto& sum, auto at, int lanes) { sum += load<T>(term + at, lanes); });
        } else {
          const auto scale = splat(static_cast<const Real*>(terms_.scales)[from]);
          block.each([&](auto& sum, auto at, int lanes) {
            sum = multiply_add(scale, load<T>(term + at, lanes), sum);
          });
        }
      }
      block.each([&](auto& sum, auto at, int lanes) { store<Out>(out + at, sum, lanes); });
    });
  }

  /// How many ids the group stands for.
  [[nodiscard]] HOTROW_INLINE double times(std::int64_t group) const {
    const std::int64_t begin = groups_.starts[group];
    const std::int64_t end = groups_.starts[group + 1];
    if (terms_.times == nullptr) return static_cast<double>(end - begin);
    double total = 0;
    for (std::int64_t entry = begin; entry < end; ++entry) total += terms_.times[position(entry)];
    return total;
  }

 private:
  using Real = Sum<T>;

  [[nodiscard]] HOTROW_INLINE const T* data() const {
    return reinterpret_cast<const T*>(terms_.data);
  }
  [[nodiscard]] HOTROW_INLINE std::int64_t position(std::int64_t entry) const {
    return static_cast<std::int64_t>(groups_.entries[entry] & groups_.position_mask);
  }
  [[nodiscard]] HOTROW_INLINE std::int64_t offset(std::int64_t from) const {
    return offsets_ == nullptr ? from * pitch_ : offsets_[from];
  }

  template <class Out>
  [[gnu::noinline]] void sum_winners(std::int64_t begin, std::int64_t end, Out* out,
                                     bool add) const {
    for_each_vector<Real>(terms_.width, [&](std::int64_t at, int lanes) {
      Vec<Real> sum = add ? load<Out>(out + at, lanes) : Vec<Real>{};
      for (std::int64_t entry = begin; entry < end; ++entry) {
        const std::int64_t from = position(entry);
        const std::int64_t start = offset(from) + at;
        Vec<Real> won{};
        for (int i = 0; i < lanes; ++i) won[i] = terms_.winners[start + i] == from ? 1 : 0;
        sum += won != 0 ? load<T>(data() + start, lanes) : Vec<Real>{};
      }
      store<Out>(out + at, sum, lanes);
    });
  }

  Groups groups_;
  Terms terms_;
  const std::int64_t* offsets_;
  std::int64_t pitch_;
  std::int64_t last_entry_;
  std::int64_t ahead_;
};

}  // namespace hotrow::cpu::HOTROW_ISA
