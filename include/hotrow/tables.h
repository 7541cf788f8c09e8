// Embedding tables that train in one visit to each row.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "hotrow/context.h"
#include "hotrow/embedding_bag.h"
#include "hotrow/optimizer.h"
#include "hotrow/pooling.h"
#include "hotrow/view.h"
#include "hotrow/vocabulary.h"

namespace hotrow {

class Tables;

namespace detail {
/// The device that holds the arrays, without a stream.
Context place_of(const Tables& tables);
class Follower;
Follower& follower_of(const Tables& tables);
}  // namespace detail

struct TableSize {
  std::int64_t rows = 0;
  std::int64_t width = 0;
};

struct TablesOptions {
  Optimizer optimizer = {};
  /// A float type. 16-bit tables are updated with stochastic rounding.
  DType dtype = DType::kFloat32;
  Pooling mode = Pooling::kSum;
  std::uint64_t seed = 0;
  /// The table that each feature reads. By default, one feature for each table.
  std::vector<std::int64_t> features = {};
  /// Rows start uniform within this of 0, from (seed, table, row). By default 1 / sqrt(width).
  std::optional<double> init_scale = std::nullopt;
};

/// An array of a `Tables`. `owner` keeps it alive; once the table has grown it may be a stale copy.
struct SharedView {
  View view;
  std::shared_ptr<void> owner;
};

/// Owns weights, optimiser state, counters and the step number. Calls may come from any thread.
/// On the CPU, one that throws has changed nothing.
///
/// A batch lists its bags feature by feature: `features * batch + 1` offsets.
class Tables {
 public:
  explicit Tables(const std::vector<TableSize>& sizes, const TablesOptions& options = {});
  Tables(Tables&&) noexcept;
  Tables& operator=(Tables&&) noexcept;
  Tables(const Tables&) = delete;
  Tables& operator=(const Tables&) = delete;
  ~Tables();

  /// `[batch, sum of the features' widths]`.
  [[nodiscard]] Shape output_shape(const Bags& bags) const;
  /// Float64 for float64 tables, else float32.
  [[nodiscard]] DType output_dtype() const;

  void forward(const Context& context, const Bags& bags, const View& out) const;
  /// One step: the backward pass and the optimiser. `grad` has the output's shape.
  void update(const Context& context, const ConstView& grad, const Bags& bags);

  /// Copies all state to the context's device, where later calls must run. They start on the CPU.
  /// On a GPU, only `forward` and `update` return without waiting for it.
  void move_to(const Context& context);

  /// From now on the table has a row for each of the vocabulary's. It changes within each
  /// `Vocabulary::update`, as `grow` and `reset_rows` would change it. Either may outlive the
  /// other.
  void follow(std::int64_t table, Vocabulary& vocabulary);
  /// Adds fresh rows until the table has `rows`. While a `SharedView` is held, that may take a
  /// copy.
  void grow(std::int64_t table, std::int64_t rows);
  /// Gives these rows their first weights again, and clears their state. `rows` is on the host.
  void reset_rows(std::int64_t table, const ConstView& rows);

  /// The number of tables.
  [[nodiscard]] std::int64_t size() const;
  /// Under a rule whose rows catch up, this and `moments` are current until the next update.
  [[nodiscard]] SharedView weights(std::int64_t table) const;
  /// Float32 `[rows, k]`: `k` is 0 for SGD, 1 for row-wise Adagrad, the width for Adagrad and
  /// momentum, and twice that for Adam and AdamW.
  [[nodiscard]] SharedView moments(std::int64_t table) const;
  /// The state of `rowwise_counter`, each `[rows]`; empty without a half-life.
  [[nodiscard]] SharedView counter(std::int64_t table) const;
  [[nodiscard]] SharedView prev_iter(std::int64_t table) const;

  /// The number of updates so far.
  [[nodiscard]] std::int64_t step() const;
  void set_step(std::int64_t step);
  [[nodiscard]] double lr() const;
  void set_lr(double lr);

 private:
  friend Context detail::place_of(const Tables& tables);
  friend detail::Follower& detail::follower_of(const Tables& tables);

  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace hotrow
