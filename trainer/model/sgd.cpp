#include "trainer/model/sgd.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kLeastPieceRows = 512;
constexpr std::int64_t kPiecesInARound = 4;
constexpr std::int64_t kIdsPerThread = 16384;

}  // namespace

std::vector<double> mean_items(const Features& features, Pass& sample) {
  Batch encoded;
  Batch ids;
  sample.store().unpack(sample.next(kLeastPieceRows), encoded);
  features({&encoded, 0, encoded.size()}, true, ids);
  std::vector<double> means;
  means.reserve(ids.columns.size());
  for (const EncodedColumn& term : ids.columns) {
    means.push_back(static_cast<double>(term.words.size()) / static_cast<double>(ids.size()));
  }
  return means;
}

Progress train(Model& model, Pass& pass, const Steps& steps, std::int64_t rows,
               const DenseHead& dense_head) {
  const Features& features = model.features();
  if (steps.rates.size() != features.terms().size() || steps.least_rows < 1 ||
      steps.most_rows < steps.least_rows || steps.warm_up < 1 || !(steps.mean_weight > 0)) {
    throw ValueError("the steps do not fit the model");
  }
  const std::int64_t piece_rows = round_up(kLeastPieceRows, steps.most_rows);
  Progress progress;
  const auto first_step = [&](const Batch& ids, std::int64_t begin, std::int64_t rows_seen) {
    const auto size = std::clamp(rows_seen / steps.warm_up, steps.least_rows, steps.most_rows);
    return Slice{&ids, begin, std::min(ids.size(), begin + size)};
  };
  const auto learn = [&](const std::vector<Batch>& round) {
    bool is_announced = false;
    for (const Batch& ids : round) {
      for (std::int64_t begin = 0; begin < ids.size() && std::isfinite(progress.loss);) {
        const Slice now = first_step(ids, begin, model.rows_seen());
        const std::int64_t seen = model.rows_seen() + now.size();
        const Slice then = now.end == ids.size() && &ids != &round.back()
                               ? first_step(*std::next(&ids), 0, seen)
                               : first_step(ids, now.end, seen);
        const Step step{now, then, std::exchange(is_announced, true)};
        progress.loss += model.learn(step, steps.rates, steps.mean_weight, dense_head);
        begin = now.end;
      }
    }
  };

  const bool has_own_threads = dense_head || model.shares_step(steps.most_rows);
  // Otherwise the first round is found, and the last learnt, with nothing beside it.
  const std::int64_t pieces = (has_own_threads ? 2 : 1) * kPiecesInARound;
  std::vector<Batch> encoded(pieces + 1);
  std::vector<Batch> ready;  // Stays empty if the steps have their own threads.
  std::vector<Batch> next;
  for (std::int64_t size = 1; size > 0;) {
    const auto round = pass.next(progress.rows < rows ? pieces * piece_rows : 0);
    progress.rows += size = std::ssize(round);
    next.resize((size + piece_rows - 1) / piece_rows);
    const int workers = std::min(worker_count(size * std::ssize(steps.rates), kIdsPerThread),
                                 static_cast<int>(next.size()) + 1);
    parallel_tasks(std::ssize(next) + 1, workers, [&](std::int64_t task, int worker) {
      if (task == 0) return learn(ready);
      const std::int64_t first = (task - 1) * piece_rows;
      Batch& own = encoded[worker];
      pass.store().unpack(round.subspan(first, std::min(piece_rows, size - first)), own);
      features({&own, 0, own.size()}, true, next[task - 1]);
    });
    if (has_own_threads) {
      learn(next);
    } else {
      ready.swap(next);
    }
  }
  return progress;
}

}  // namespace hotrow::trainer
