#include "trainer/model/sgd.h"

#include <algorithm>
#include <cmath>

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
  std::vector<Batch> ready;
  const auto learn = [&] {
    for (const Batch& ids : ready) {
      const Batch& after = &ids == &ready.back() ? ids : *std::next(&ids);
      for (std::int64_t begin = 0; begin < ids.size() && std::isfinite(progress.loss);) {
        const std::int64_t size =
            std::clamp(model.rows_seen() / steps.warm_up, steps.least_rows, steps.most_rows);
        const std::int64_t end = std::min(ids.size(), begin + size);
        const Slice coming =
            end < ids.size() ? Slice{&ids, end, ids.size()} : Slice{&after, 0, after.size()};
        progress.loss +=
            model.learn({&ids, begin, end}, coming, steps.rates, steps.mean_weight, dense_head);
        begin = end;
      }
    }
  };

  const bool has_own_threads = dense_head || model.shares_step(steps.most_rows);
  std::vector<Batch> next;
  std::vector<Batch> encoded(kPiecesInARound + 1);
  do {
    const auto round = pass.next(progress.rows < rows ? kPiecesInARound * piece_rows : 0);
    const std::int64_t size = std::ssize(round);
    progress.rows += size;
    next.resize((size + piece_rows - 1) / piece_rows);
    const int workers = std::min(worker_count(size * std::ssize(steps.rates), kIdsPerThread),
                                 static_cast<int>(next.size()) + 1);
    if (has_own_threads) learn();
    parallel_tasks(std::ssize(next) + 1, workers, [&](std::int64_t task, int worker) {
      if (task == 0) {
        if (!has_own_threads) learn();
        return;
      }
      const std::int64_t first = (task - 1) * piece_rows;
      Batch& own = encoded[worker];
      pass.store().unpack(round.subspan(first, std::min(piece_rows, size - first)), own);
      features({&own, 0, own.size()}, true, next[task - 1]);
    });
    ready.swap(next);
  } while (!ready.empty());
  return progress;
}

}  // namespace hotrow::trainer
