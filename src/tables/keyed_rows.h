// The table of a `DynamicEmbedding`, whose rows start from their keys.
#pragma once

#include <atomic>

#include "tables/follower.h"
#include "tables/row_array.h"

namespace hotrow {

/// It follows a vocabulary, and notes what changed until its layer has caught up: a tensor's shape
/// and an optimiser's state can only be changed from Python. Calls hold the vocabulary's turn.
class KeyedRows final : public detail::Follower {
 public:
  /// Rows start normal, with this deviation.
  KeyedRows(std::uint64_t seed, double scale, std::int64_t rows)
      : seed_(seed), scale_(static_cast<float>(scale)), rows_(rows) {}

  /// From now on the weights are here, in new memory for the caller to fill.
  void hold_weights(DType dtype, std::int64_t width, std::int64_t most_rows);
  /// From now on they are elsewhere, such as on a GPU, and the layer starts their rows itself.
  void drop_weights();
  [[nodiscard]] const std::optional<RowArray>& weights() const { return weights_; }

  /// Whether rows were added or recycled since the last `settle`.
  [[nodiscard]] bool has_changed() const { return has_changed_; }
  [[nodiscard]] const std::vector<std::int64_t>& recycled() const { return recycled_; }
  void settle();

  void reserve(std::size_t table, std::int64_t rows, std::int64_t most_recycled) override;
  void follow(std::size_t table, const KeyMap& keys, Ids recycled) override;

 private:
  std::uint64_t seed_;
  float scale_;
  std::int64_t rows_;
  std::optional<RowArray> weights_;
  std::vector<std::int64_t> recycled_;
  std::atomic<bool> has_changed_ = false;
};

}  // namespace hotrow
