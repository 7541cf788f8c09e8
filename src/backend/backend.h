// What the operators ask of a device. Arguments were checked above this line.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "backend/arguments.h"
#include "backend/fault.h"
#include "common/fresh_rows.h"
#include "common/ngram.h"
#include "common/token_hash.h"
#include "hotrow/context.h"
#include "hotrow/view.h"
#include "runtime/memory.h"

namespace hotrow {

/// Views are contiguous and aligned unless a method says "any strides".
///
/// A `check` method throws the first fault that it finds. A GPU may record it instead, and then
/// every method skips the data that was at fault. What is checked must last as long as the back
/// end.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] virtual bool is_host() const { return false; }

  /// Announces scratch before any is taken, so that a GPU can take all of it in one block. Several
  /// announcements add up.
  virtual void expect(const ScratchNeeds& /*needs*/) const {}
  /// Scratch, which must go before the back end does.
  [[nodiscard]] virtual Memory allocate(std::int64_t bytes) const = 0;
  /// Memory that may outlive the call.
  [[nodiscard]] virtual Memory allocate_lasting(std::int64_t bytes) const = 0;
  /// Copies between the host and the device, in either direction, and waits for that.
  virtual void transfer(void* to, const void* from, std::int64_t bytes) const = 0;
  /// A little of the host's memory, where this call's kernels can read it. It does not wait.
  [[nodiscard]] virtual const std::byte* stage(std::span<const std::byte> bytes) const = 0;
  /// Waits for the work of every stream.
  virtual void wait() const = 0;

  /// Any strides; the same type.
  virtual void copy(const ConstView& from, const View& to) const = 0;
  /// int32 to int64, or any float type to float32 or float64. The host also narrows float32.
  virtual void convert(const ConstView& from, const View& to) const = 0;
  virtual void zero(const View& out) const = 0;
  /// 0, `step`, 2 * `step`, ...
  virtual void sequence(std::int64_t step, std::int64_t count, std::int64_t* out) const = 0;

  virtual void check_ids(const Subject& subject, Ids ids, IdLimit limit) const = 0;
  virtual void check_offsets(const Subject& subject, Ids offsets, std::int64_t id_count) const = 0;
  virtual void check_bag_ids(const Subject& subject, std::span<const Feature> features,
                             const BagList& bags, bool several_tables) const = 0;
  /// Refuses NaN, and floats of a size above `limit`. Returns the largest size; a device that
  /// does not wait returns `limit`.
  virtual double check_magnitudes(const Subject& subject, const ConstView& values,
                                  double limit) const = 0;
  /// Writes the positions of the ids below `limit` that are not `skip`. Returns their number.
  virtual std::int64_t positions_without(Ids ids, std::int64_t skip, std::int64_t limit,
                                         std::int64_t* positions) const = 0;

  /// `x` may have any strides.
  virtual void gather(const ConstView& x, int dim, Ids ids, const View& out) const = 0;

  /// Sets each row that the gradient names to its start plus its addends, in order. Slab `k` of the
  /// target takes the addends that follow those of the slabs before it. Several tables are of one
  /// batch of bags.
  virtual void sum_rows(std::span<const TableSum> tables) const = 0;
  /// Writes the distinct rows of each table, sorted, and their sums. Several are as above.
  virtual void merge_rows(std::span<TableMerge> tables) const = 0;
  /// Sums each row's addends, which are of its table's `sum_type`, and applies the rule. It checks
  /// that the sums are finite.
  virtual void update_rows(std::span<const TableUpdate> tables) const = 0;
  /// The rows are `ids`, which are distinct, or if that is null `first`, `first + 1`, ...
  virtual void start_rows(const FreshRows& fresh, const std::int64_t* ids, std::int64_t first,
                          std::int64_t count) const = 0;
  /// On a GPU, brings up to date the rows that the bags name, with a table for each feature, or
  /// without bags all rows of one table. A table of no height is passed over. The host keeps its
  /// stamps in `StaleRows` instead.
  virtual void catch_up(std::span<const StampedRows> /*tables*/, const BagList* /*bags*/) const {}
  /// The same, for a list of one table's ids.
  void catch_up_ids(const StampedRows& table, Ids ids) const {
    const BagList list{.ids = ids.data(), .id_count = std::ssize(ids)};
    catch_up({&table, 1}, &list);
  }

  /// `out` is `[batch, columns]`, of the tables' type or of their `sum_type`.
  virtual void pool(std::span<const Feature> features, const BagList& bags,
                    const View& out) const = 0;
  /// Points each id at the gradient of its bag. `grad` is of the type of sums.
  [[nodiscard]] virtual BagAddends bag_backward(std::span<const Feature> features,
                                                std::int64_t tables, const BagList& bags,
                                                const ConstView& grad) const = 0;
  /// For each id, the product of its row and the gradient of its bag.
  virtual void dot_bags(std::span<const Feature> features, const BagList& bags,
                        const ConstView& grad, const View& out) const = 0;
  virtual void quantize(const ConstView& table, int bits, const View& out) const = 0;

  virtual void count_rows(const View& prev_iter, const View& counter, Ids ids,
                          std::int64_t iteration, double halflife) const = 0;
  /// For `count` tokens in all.
  virtual void hash_ngrams(const TokenHashing& hashing, std::int64_t count,
                           std::span<const HashHead> heads, std::int64_t* out) const = 0;
  /// `features` may have any strides.
  virtual void encode_ngrams(const ConstView& features, std::span<const NGramDigit> digits,
                             std::int64_t* out) const = 0;
  /// `x` may have any strides.
  virtual void focus(const ConstView& x, int axis, Ids indexes, const View& out) const = 0;
};

const Backend& host_backend();

/// Brings `count` distinct rows up to date: `rows` or, if that is null, the first.
void catch_up_on_host(const MovingRows& table, const Gaps& gaps, const std::int64_t* rows,
                      const std::uint16_t* stamps, std::int64_t count);

/// Throws ValueError if there is no such device.
std::unique_ptr<const Backend> backend_for(const Context& context);

/// The back end for a forward call. Throws a fault that an earlier call has recorded.
///
/// Gradients and updates take `backend_for` instead. A fault reaches the host at no fixed time, so
/// if they threw it, timing would decide whether a step happens.
std::unique_ptr<const Backend> start_forward(const Context& context);

/// The type in which floats of type `dtype` are added up.
inline DType sum_type(DType dtype) {
  return dtype == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
}

/// For looking ahead. No address depends on the stride of a single element, so it may be anything.
inline std::int64_t stride_of(const ConstView& view, int dim) {
  return view.dim(dim) == 1 ? 0 : view.strides()[dim];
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
