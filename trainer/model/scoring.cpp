#include "trainer/model/scoring.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "hotrow/context.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kPieceRows = 512;

// Each piece of a round has memory of its own, which must be faulted in.
std::int64_t round_rows() { return std::min(2 * get_num_threads(), 16) * kPieceRows; }

class Scorer {
 public:
  Scorer(const Model& model, bool counted, const DenseHead& dense_head, const ScoreSink& sink)
      : model_(&model), counted_(counted), dense_head_(&dense_head), sink_(&sink) {}

  /// `fetch(begin, end, scratch)` gives a `Slice` of those encoded rows.
  void run(std::int64_t rows, const auto& fetch) {
    const std::int64_t count = (rows + kPieceRows - 1) / kPieceRows;
    pieces_.resize(count);
    thread_local Batch kept;  // Allocating its columns would take much of one record's time.
    if (rows == 1) std::swap(kept, pieces_[0].ids);
    const bool alone = model_->features().shards().size == 1;  // Ranks must sum in one order.
    parallel_tasks(count, worker_count(rows, kPieceRows), [&](std::int64_t i, int) {
      auto& [encoded, ids, scores, work] = pieces_[i];
      const Slice slice = fetch(i * kPieceRows, std::min(rows, (i + 1) * kPieceRows), encoded);
      model_->features()(slice, counted_, ids);
      scores.resize(ids.size() * model_->width());
      if (alone) model_->score({&ids, 0, ids.size()}, work, scores);
    });
    for (auto& [encoded, ids, scores, work] : pieces_) {
      if (!alone) model_->score({&ids, 0, ids.size()}, work, scores);
      if (*dense_head_) {
        work.bags.fill(model_->features().terms(), {&ids, 0, ids.size()});
        (*dense_head_)(work.bags, scores, {}, {});
      }
      (*sink_)(ids, scores);
    }
    if (rows == 1) std::swap(kept, pieces_[0].ids);
  }

 private:
  struct Piece {
    Batch encoded;
    Batch ids;
    std::vector<float> scores;
    Model::Workspace work;
  };

  const Model* model_;
  bool counted_;
  const DenseHead* dense_head_;
  const ScoreSink* sink_;
  std::vector<Piece> pieces_;
};

}  // namespace

void score(const Model& model, const Batch& encoded, const DenseHead& dense_head,
           const ScoreSink& sink) {
  Scorer scorer(model, false, dense_head, sink);
  const std::int64_t most = round_rows();
  for (std::int64_t first = 0; first < encoded.size(); first += most) {
    scorer.run(std::min(most, encoded.size() - first),
               [&](std::int64_t begin, std::int64_t end, Batch&) {
                 return Slice{&encoded, first + begin, first + end};
               });
  }
}

void score(const Model& model, Pass& pass, bool counted, const DenseHead& dense_head,
           const ScoreSink& sink) {
  Scorer scorer(model, counted, dense_head, sink);
  for (auto rows = pass.next(round_rows()); !rows.empty(); rows = pass.next(round_rows())) {
    scorer.run(std::ssize(rows), [&](std::int64_t begin, std::int64_t end, Batch& scratch) {
      pass.store().unpack(rows.subspan(begin, end - begin), scratch);
      return Slice{&scratch, 0, scratch.size()};
    });
  }
}

}  // namespace hotrow::trainer
