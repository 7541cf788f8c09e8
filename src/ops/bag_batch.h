// A batch of bags over some tables: checked once, for the forward pass and for every gradient.
#pragma once

#include <optional>
#include <vector>

#include "hotrow/embedding_bag.h"
#include "ops/checks.h"

namespace hotrow {

class StaleRows;

/// A table that bags read: floats, or packed rows.
struct BagTable {
  ConstView view;
  int bits = 0;
  std::optional<BagOptions> options = {};  ///< Its own mode and padding, in place of the batch's
  StaleRows* stale = nullptr;  ///< If not null, the rows that a batch names catch up first
  const StampedRows* stamped = nullptr;  ///< Likewise on a GPU

  [[nodiscard]] std::int64_t rows() const { return view.dim(0); }
  [[nodiscard]] std::int64_t width() const {
    return bits == 0 ? view.dim(1) : (view.dim(1) - trailer_bytes(bits)) * 8 / bits;
  }
};

BagTable checked_table(const Checks& check, const ConstView& table);
BagTable checked_table(const Checks& check, const QuantizedTable& table);

/// The number of bags. Checks the ranks and types of the ids and offsets.
std::int64_t bag_count(const Checks& check, const Bags& bags);

/// `[batch, sum of the features' widths]`. Checks the features.
Shape pooled_shape(const Checks& check, std::span<const BagTable> tables, Ids features,
                   const Bags& bags);

/// The scratch of a batch of bags, and of its gradient if there is one.
ScratchNeeds needs_of_bags(std::span<const BagTable> tables, Ids features, const Bags& bags,
                           const BagOptions& options, const ConstView* grad);

/// The ids, offsets and weights of a call, checked.
class BagBatch {
 public:
  /// Feature `f` reads `tables[features[f]]`. The tables have one type, and outlive the batch.
  /// `grad` announces the gradient that will follow.
  BagBatch(const Checks& check, const Backend& device, std::span<const BagTable> tables,
           Ids features, const Bags& bags, const BagOptions& options,
           const ConstView* grad = nullptr);

  /// Checks an array that is written against all that the batch reads.
  void check_output(const Argument& out, DType dtype, const Shape& shape) const;

  void pool(const View& out) const;

  /// Checks the gradient of the pooled result, and returns it in the type of sums.
  [[nodiscard]] Operand gradient(const ConstView& grad) const;
  /// For each table, its ids and what they add to its rows. Valid while `grad` and the batch are.
  [[nodiscard]] BagAddends addends(const Operand& grad) const;
  /// Refuses a gradient or weights that are not finite. Returns a bound on the size of an addend.
  [[nodiscard]] double check_finite(const Operand& grad) const;
  /// The gradient of the weights, in the type of the tables.
  void weights_gradient(const Operand& grad, const View& out) const;

  [[nodiscard]] const BagList& list() const { return list_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  [[nodiscard]] DType sum_dtype() const { return sum_type(tables_.front().view.dtype()); }

 private:
  void catch_up(Ids features) const;

  const Checks& check_;
  const Backend& device_;
  std::span<const BagTable> tables_;
  const Bags& bags_;
  Shape shape_;
  Operand ids_;
  std::optional<Operand> offsets_;
  std::optional<Temporary> even_offsets_;
  std::optional<Operand> weights_;
  std::vector<Feature> features_;
  BagList list_;
};

}  // namespace hotrow
