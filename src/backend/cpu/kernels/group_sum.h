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
        last_entry_(groups.starts[groups.count] - 1),
        ahead_(look_ahead(terms.width * sizeof(T))) {}

  /// Writes the group's sum to `out`, on top of what is there if `add` is set.
  HOTROW_INLINE void operator()(std::int64_t group, T* out, bool add) const {
    const std::int64_t begin = groups_.starts[group];
    const std::int64_t end = groups_.starts[group + 1];
    if (terms_.winners != nullptr) {
      sum_winners(begin, end, out, add);
      return;
    }
    for_each_block<Real>(terms_.width, [&](auto block) __attribute__((always_inline)) {
      if (add) block.each([&](auto& sum, auto at, int lanes) { sum = load<T>(out + at, lanes); });
      for (std::int64_t entry = begin; entry < end; ++entry) {
        if (block.column == 0) {
          prefetch_row(data() + offset(position(min(entry + ahead_, last_entry_))),
                       terms_.width * sizeof(T));
        }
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
      block.each([&](auto& sum, auto at, int lanes) { store<T>(out + at, sum, lanes); });
    });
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
    return terms_.offsets == nullptr ? from * terms_.width : terms_.offsets[from];
  }

  [[gnu::noinline]] void sum_winners(std::int64_t begin, std::int64_t end, T* out, bool add) const {
    for_each_vector<Real>(terms_.width, [&](std::int64_t at, int lanes) {
      Vec<Real> sum = add ? load<T>(out + at, lanes) : Vec<Real>{};
      for (std::int64_t entry = begin; entry < end; ++entry) {
        const std::int64_t from = position(entry);
        const std::int64_t start = offset(from) + at;
        Vec<Real> won{};
        for (int i = 0; i < lanes; ++i) won[i] = terms_.winners[start + i] == from ? 1 : 0;
        sum += won != 0 ? load<T>(data() + start, lanes) : Vec<Real>{};
      }
      store<T>(out + at, sum, lanes);
    });
  }

  Groups groups_;
  Terms terms_;
  std::int64_t last_entry_;
  std::int64_t ahead_;
};

}  // namespace hotrow::cpu::HOTROW_ISA
