// What the operators ask of a device. Arguments were checked above this line.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "common/ngram.h"
#include "common/optimizers.h"
#include "common/terms.h"
#include "hotrow/context.h"
#include "hotrow/view.h"
#include "runtime/memory.h"

namespace hotrow {

using Ids = std::span<const std::int64_t>;

/// A `[outer, size, inner]` array, whose middle dimension the ids index.
struct Slabs {
  std::byte* data;
  std::int64_t outer;
  std::int64_t size;
};

/// What the rows of a sum start from.
enum class Start : std::uint8_t { kTarget, kZero };

/// Views are contiguous and aligned unless a method says "any strides".
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Any strides; the same type.
  virtual void copy(const ConstView& from, const View& to) const = 0;
  /// int32 to int64, or any float type to float32 or float64.
  virtual void convert(const ConstView& from, const View& to) const = 0;
  virtual void zero(const View& out) const = 0;

  /// The position of the first id outside `[0, limit)`.
  [[nodiscard]] virtual std::optional<std::int64_t> find_id_outside(Ids ids,
                                                                    std::int64_t limit) const = 0;
  /// The largest magnitude in a float array: infinity or NaN if it holds one.
  [[nodiscard]] virtual double largest_magnitude(const ConstView& values) const = 0;
  /// The position of the first element of a float array that is not finite.
  [[nodiscard]] virtual std::optional<std::int64_t> find_not_finite(
      const ConstView& values) const = 0;
  /// Writes the positions of the ids that differ from `skip`, and returns their number.
  virtual std::int64_t positions_without(Ids ids, std::int64_t skip,
                                         std::int64_t* positions) const = 0;

  /// `x` may have any strides.
  virtual void gather(const ConstView& x, int dim, Ids ids, const View& out) const = 0;

  /// Sets each row that an id other than `skip` names to its start plus its terms, in order.
  /// Slab `k` of the target takes the terms that follow those of the slabs before it.
  virtual void sum_rows(const Slabs& target, Ids ids, std::int64_t skip, const Terms& terms,
                        Start start) const = 0;
  /// Writes the distinct ids, sorted, and their sums. Returns their number.
  virtual std::int64_t merge_rows(Ids ids, std::int64_t height, std::int64_t skip,
                                  const Terms& terms, std::int64_t* rows,
                                  std::byte* sums) const = 0;
  /// Sums each row's terms, which are of the table's `sum_type`, and applies the rule.
  virtual void update_rows(const View& table, Ids ids, std::int64_t skip, const Terms& terms,
                           const Update& update) const = 0;

  virtual void count_rows(const View& prev_iter, const View& counter, Ids ids,
                          std::int64_t iteration, double halflife) const = 0;
  /// `features` may have any strides.
  virtual void encode_ngrams(const ConstView& features, std::span<const NGramDigit> digits,
                             std::int64_t* out) const = 0;
  /// `x` may have any strides.
  virtual void focus(const ConstView& x, int axis, Ids indexes, const View& out) const = 0;
};

/// Throws ValueError if this build has no back end for the context's device.
const Backend& backend(const Context& context);

/// The type in which floats of type `dtype` are added up.
inline DType sum_type(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

/// Bytes from the start of an array to the element, or slab, at flat position `index` of its
/// dimensions `first` up to `last`.
inline std::int64_t offset_of(const ConstView& view, int first, int last, std::int64_t index) {
  if (first == last) return 0;
  std::int64_t offset = 0;
  for (int d = last - 1; d > first; --d) {
    offset += index % view.dim(d) * view.strides()[d];
    index /= view.dim(d);
  }
  return offset + (index * view.strides()[first]);
}

}  // namespace hotrow
