// Training, in pieces small enough for the caller to show progress and to stop between them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/metrics.h"
#include "trainer/model.h"
#include "trainer/row_store.h"
#include "trainer/shuffler.h"

namespace hotrow::trainer {

/// The result of the one read: vocabularies, and encoded rows in two parts.
struct Dataset {
  /// See `RowStore` for `memory_bytes` and `spill_file`. The limits hold for each column and cross.
  Dataset(const ColumnSpecs& columns, double validation_share, std::uint64_t split_seed,
          std::int64_t memory_bytes, int spill_file, const VocabularyOptions& value_limits);

  std::vector<ColumnReport> add(const TextBatch& batch, std::span<const float> labels);

  Encoder encoder;
  RowStore store;
  VocabularyOptions limits;
  double held_out;
  std::uint64_t seed;
};

struct TrainerOptions {
  CrossSpecs crosses;
  std::int64_t rank = 0;
  std::int64_t batch_size = 1;
  double lr = 0;
  double l2 = 0;  ///< The pull to zero that a row gets in a half-life, however often it is used.
  double halflife = 1;  ///< Of the counter, in steps.
  float prior = 0;
  /// Which class is positive may be known only after the read. If set, label 0 is.
  bool swap_labels = false;
  std::uint64_t seed = 0;
};

struct Progress {
  std::int64_t rows = 0;
  double loss = 0;  ///< Their sum, each taken before the step that learnt from it.
};

class Trainer {
 public:
  /// Chooses buckets, and collects the values of crosses.
  Trainer(Dataset dataset, TrainerOptions options);
  // The shuffler points into the store.
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  ~Trainer() = default;

  /// Forgets all training.
  void restart();
  void begin_epoch(std::int64_t epoch, bool with_validation_rows);
  /// Trains on whole batches until at least `rows` rows, or the epoch, are done.
  Progress advance(std::int64_t rows);
  Metrics validate();

  [[nodiscard]] std::shared_ptr<Model> model() const { return model_; }

 private:
  void score_batch();

  TrainerOptions options_;
  RowStore store_;
  std::shared_ptr<Model> model_;
  std::optional<Shuffler> epoch_;
  Rows batch_;
  std::vector<float> labels_;
  Model::Workspace work_;
};

}  // namespace hotrow::trainer
