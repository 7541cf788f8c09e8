// Reading tables that the caller owns, and forming their gradients: what the PyTorch layers and
// mapped tables call. `update.h` has their step.
#pragma once

#include "ops/bag_batch.h"

namespace hotrow {

/// A batch of bags over some tables, as a `BagBatch` takes it.
struct BagCall {
  const Checks& check;
  const Context& context;
  std::span<const BagTable> tables;
  Ids features;
  const Bags& bags;
  BagOptions options;
};

/// Makes room for the distinct rows of the `k`th wanted table, from any thread.
using MergedMaker = std::function<Merged(std::size_t k, std::int64_t size)>;

/// `out` has the tables' type, or that of their sums.
void pool_tables(const BagCall& call, DType dtype, const View& out);
/// For the tables whose numbers are `wanted`.
void merged_gradients(const BagCall& call, const ConstView& grad,
                      std::span<const std::size_t> wanted, const MergedMaker& make);

struct DenseGradient {
  std::size_t table;
  View out;
  bool out_is_zero;
};

void dense_gradients(const BagCall& call, const ConstView& grad,
                     std::span<const DenseGradient> wanted);
void weights_gradient(const BagCall& call, const ConstView& grad, const View& out);

/// `lookup_table`, after any stale rows have caught up.
void look_up_current(const Checks& check, const Context& context, const BagTable& table,
                     const ConstView& ids, const View& out);
void merged_lookup_gradient(const Checks& check, const Context& context, const ConstView& table,
                            const ConstView& ids, const ConstView& grad,
                            std::optional<std::int64_t> padding_idx, const MergedMaker& make);

/// Whether torch's bags, whose offsets lack the last, each hold one id. Both are on the host.
bool are_bags_of_one(const ConstView& ids, const ConstView& offsets);

/// Refuses floats that are not finite.
void check_finite(const Checks& check, const Context& context, const Argument& values);

}  // namespace hotrow
