#include "trainer/trainer.h"

#include <algorithm>
#include <utility>

#include "common/hash.h"
#include "hotrow/error.h"

namespace hotrow::trainer {
namespace {

// Each use of the seed draws from a stream of its own.
enum Stream : std::uint8_t { kSplit, kSample, kFactors, kFirstEpoch };

constexpr std::int64_t kSampleRows = 65536;
constexpr std::int64_t kScanRows = 2048;

Features make_features(const Encoder& encoder, const RowStore& store,
                       const VocabularyOptions& limits, const TrainerOptions& options) {
  Rows rows;
  Shuffler(store, store.blocks(), mix64(options.seed, kSample)).next(kSampleRows, rows);
  Features features(encoder, options.crosses, rows, limits);
  if (!options.crosses.empty()) {
    for (Shuffler all(store, store.blocks(), 0); all.next(kScanRows, rows);) {
      encoder.forget_evicted(rows);
      features.admit(rows);
    }
  }
  return features;
}

}  // namespace

Dataset::Dataset(const ColumnSpecs& columns, double validation_share, std::uint64_t split_seed,
                 std::int64_t memory_bytes, int spill_file, const VocabularyOptions& value_limits)
    : encoder(columns, value_limits),
      store(encoder.width(), memory_bytes, spill_file),
      limits(value_limits),
      held_out(validation_share),
      seed(mix64(split_seed, kSplit)) {}

std::vector<ColumnReport> Dataset::add(const TextBatch& batch, std::span<const float> labels) {
  if (std::ssize(labels) != batch.rows) {
    throw ValueError("there are " + std::to_string(batch.rows) + " rows, but " +
                     std::to_string(labels.size()) + " labels");
  }
  EncodedBatch encoded = encoder.update(batch);
  for (std::int64_t row = 0; row < batch.rows; ++row) {
    const double draw = static_cast<double>(mix64(seed, store.rows())) * 0x1p-64;
    encoded.rows.set_label(row, labels[row]);
    store.append(draw < held_out ? Part::kValidation : Part::kTraining, encoded.rows[row]);
  }
  return std::move(encoded.reports);
}

Trainer::Trainer(Dataset dataset, TrainerOptions options)
    : options_(std::move(options)), store_(std::move(dataset.store)) {
  store_.flush();
  Features features = make_features(dataset.encoder, store_, dataset.limits, options_);
  model_ = std::make_shared<Model>(std::move(dataset.encoder), std::move(features), options_.rank);
  restart();
}

void Trainer::restart() {
  // From an accumulator of 0, a value's first step would be full-sized on any evidence.
  const Optimizer optimizer{.rule = "rowwise_adagrad",
                            .lr = options_.lr,
                            .weight_decay = options_.l2 / options_.halflife,
                            .initial_accumulator_value = 1,
                            .halflife = options_.halflife};
  model_->restart(options_.prior, optimizer, mix64(options_.seed, kFactors));
}

void Trainer::begin_epoch(std::int64_t epoch, bool with_validation_rows) {
  epoch_.emplace(store_, with_validation_rows ? store_.blocks() : store_.blocks(Part::kTraining),
                 mix64(options_.seed, kFirstEpoch + epoch));
}

void Trainer::score_batch() {
  model_->encoder().forget_evicted(batch_);
  model_->forward(batch_, work_);
  labels_.resize(batch_.size());
  for (std::int64_t row = 0; row < std::ssize(labels_); ++row) {
    labels_[row] = options_.swap_labels ? 1 - batch_.label(row) : batch_.label(row);
  }
}

Progress Trainer::advance(std::int64_t rows) {
  Progress progress;
  std::vector<float> slopes;
  while (progress.rows < rows && epoch_ && epoch_->next(options_.batch_size, batch_)) {
    score_batch();
    slopes.resize(labels_.size());
    for (std::size_t row = 0; row < slopes.size(); ++row) {
      progress.loss += log_loss(work_.logits[row], labels_[row]);
      slopes[row] = static_cast<float>(sigmoid(work_.logits[row]) - labels_[row]);
    }
    if (!std::isfinite(progress.loss))
      throw ValueError("training diverged: the loss is not finite");
    model_->update(slopes, work_);
    progress.rows += batch_.size();
  }
  return progress;
}

Metrics Trainer::validate() {
  Metrics metrics;
  for (Shuffler rows(store_, store_.blocks(Part::kValidation), 0); rows.next(kScanRows, batch_);) {
    score_batch();
    metrics.add(work_.logits, labels_);
  }
  return metrics;
}

}  // namespace hotrow::trainer
