// What the operators hand to a back end.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "common/addends.h"
#include "common/bags.h"
#include "common/optimizers.h"
#include "hotrow/view.h"

namespace hotrow {

using Ids = std::span<const std::int64_t>;

/// Memory on a back end's device.
using Memory = std::shared_ptr<std::byte>;

/// One feature of a batch of bags.
struct Feature {
  const ConstView* table;  ///< Any strides
  int bits;                ///< 8 or 4 for packed rows, else 0
  std::int64_t width;
  std::int64_t skip;
  std::int64_t column;  ///< Where its part of a pooled row starts
  std::int64_t number;  ///< Its table's, among those of the batch
  Pooling mode = Pooling::kSum;
};

inline bool any_pools_by(Pooling mode, std::span<const Feature> features) {
  return std::ranges::find(features, mode, &Feature::mode) != features.end();
}

/// A batch of bags, and the gradient of their pooled rows.
struct BagGradient {
  std::span<const Feature> features;
  std::int64_t tables;
  BagList bags;
  ConstView grad;
};

/// A gradient: addend `i` goes to row `ids[i]`, unless that id is `skip`.
struct RowAddends {
  Ids ids = {};
  Addends addends = {};
  std::int64_t skip = kNoId;
  bool is_distinct = false;  ///< A promise that no id repeats, which spares the sort
  /// A GPU cannot tell, without waiting, which ids of a batch of bags are one table's. There `ids`
  /// is all of them, and the gradient is that of table number `table` of this batch.
  const BagGradient* bags = nullptr;
  std::int64_t table = 0;
  bool is_maximum = false;  ///< Of those bags
};

/// The gradient of each table of a batch of bags, and the memory that those point to.
struct BagAddends {
  std::vector<RowAddends> tables;
  std::vector<std::shared_ptr<const void>> kept;
};

/// A `[outer, size, inner]` array, whose middle dimension the ids index.
struct Slabs {
  std::byte* data;
  DType dtype;  ///< The addends' own, or a 16-bit type for float32 addends
  std::int64_t outer;
  std::int64_t size;
  std::int64_t inner;

  [[nodiscard]] std::int64_t bytes() const { return outer * size * inner * size_of(dtype); }
};

/// What the target of a sum holds beforehand.
enum class Start : std::uint8_t {
  kTarget,  ///< Numbers of the addends' type, to which those are added
  kZeros,
  kUnset,  ///< Anything: it is cleared first
};

struct TableSum {
  Slabs target;
  RowAddends gradient;
  Start start;
};

/// Where the distinct rows of a gradient go.
struct Merged {
  std::int64_t* rows;
  std::byte* sums;
  DType dtype;               ///< As for `Slabs`
  double* counts = nullptr;  ///< How many ids each row had, if wanted
};

struct TableMerge {
  RowAddends gradient;
  std::int64_t height;
  std::function<Merged(std::int64_t size)> out;  ///< Called once, from any thread
  std::int64_t size = 0;                         ///< Receives the number of distinct rows
};

/// For `TableMerge::out`, where there is room for any size.
inline auto always(const Merged& out) {
  return [out](std::int64_t /*size*/) { return out; };
}

struct TableUpdate {
  std::string_view op;
  std::byte* weights;
  DType dtype;
  std::int64_t height;
  RowAddends gradient;
  Update update;
  double largest_addend;  ///< From `check_magnitudes`
  /// If not null, the device counts the table's steps here, and calls `update.start_step` itself.
  std::int64_t* steps = nullptr;

  /// No row's summed gradient is larger.
  [[nodiscard]] double largest_sum() const {
    return largest_addend * static_cast<double>(gradient.ids.size());
  }

  /// `update`, which saturates the gradients if their squares could overflow.
  [[nodiscard]] Update guarded_update() const;
};

/// Whether any two of the tables overlap, as two parameters do that were made from one tensor.
bool share_memory(std::span<const TableUpdate> tables);

/// What a call is about to do, as far as that takes scratch. The numbers are floats, since they may
/// come from shapes that have yet to be checked.
struct ScratchNeeds {
  double bytes = 0;        ///< That the operator will `allocate`
  double tables = 0;       ///< And features
  double grouped_ids = 0;  ///< Whose addends are summed, or that are counted
  double row_bytes = 0;    ///< The most that the addends of one id add up to
};

}  // namespace hotrow
