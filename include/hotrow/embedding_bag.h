// Pooling bags of rows, and the gradients of that.
#pragma once

#include <cstdint>
#include <optional>

#include "hotrow/context.h"
#include "hotrow/pooling.h"
#include "hotrow/quantized.h"
#include "hotrow/view.h"

namespace hotrow {

/// Bag `b` is `ids[offsets[b]]` up to `ids[offsets[b + 1]]`. `offsets` starts at 0, never falls and
/// ends at the number of ids. Without it, `ids` is `[bags, length]`.
struct Bags {
  ConstView ids;
  std::optional<ConstView> offsets = std::nullopt;
  /// A factor for each id; with `Pooling::kSum` only.
  std::optional<ConstView> weights = std::nullopt;
};

struct BagOptions {
  Pooling mode = Pooling::kSum;
  /// Entries with this id are skipped, and left out of the mean. -1 is the last row.
  std::optional<std::int64_t> padding_idx = std::nullopt;
  /// For the dense gradient: a promise that `out` already holds zeros.
  bool out_is_zero = false;
};

/// The number of bags, for the shape of a result.
std::int64_t bag_count(const Bags& bags);

/// `out` is `[bags, width]`, of the table's type. An empty bag gives zeros.
void embedding_bag(const Context& context, const ConstView& table, const Bags& bags,
                   const View& out, const BagOptions& options = {});

/// The same, straight from packed rows. `out` is float32.
void embedding_bag(const Context& context, const QuantizedTable& table, const Bags& bags,
                   const View& out, const BagOptions& options = {});

/// The table's gradient, of its shape and type. A tie in `kMax` sends it to the first entry.
void embedding_bag_grad(const Context& context, const ConstView& grad, const ConstView& table,
                        const Bags& bags, const View& out, const BagOptions& options = {});

/// The same gradient as sorted, distinct rows, written to the start of `out_rows` (int64 `[n]`) and
/// `out_values` (`[n, width]`), where `n` is the lesser of the ids and the table's rows. Returns
/// how many there are.
std::int64_t embedding_bag_sparse_grad(const Context& context, const ConstView& grad,
                                       const ConstView& table, const Bags& bags,
                                       const View& out_rows, const View& out_values,
                                       const BagOptions& options = {});

/// The gradient of the weights: `out` has the shape of the ids and the type of the table.
void embedding_bag_weights_grad(const Context& context, const ConstView& grad,
                                const ConstView& table, const Bags& bags, const View& out,
                                const BagOptions& options = {});

}  // namespace hotrow
