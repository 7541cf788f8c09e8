// `hotrow._core.trainer`, from ids to scores.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <utility>

#include "hotrow/error.h"
#include "trainer/bindings/arrays.h"
#include "trainer/bindings/model.h"
#include "trainer/bindings/text.h"
#include "trainer/features/replay.h"
#include "trainer/model/metrics.h"
#include "trainer/model/residuals.h"
#include "trainer/model/scoring.h"
#include "trainer/model/sgd.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;
using namespace nb::literals;

nb::object copy_of(const auto& values) {
  return to_array(std::vector(values.begin(), values.end()));
}

std::span<const float> span_or_none(const std::optional<Vector<float>>& numbers) {
  return numbers ? to_span(*numbers) : std::span<const float>();
}

// `function(ids, offsets, weights, scores, targets, example weights)` returns the new scores.
DenseHead dense_head_of(nb::handle function) {
  if (function.is_none()) return {};
  return [function](const MainBags& bags, std::span<float> scores, std::span<const float> targets,
                    std::span<const float> weights) {
    const HeldGil held;
    const auto result = nb::cast<Vector<float>>(
        function(copy_of(bags.ids), copy_of(bags.offsets), copy_of(bags.weights), copy_of(scores),
                 targets.empty() ? nb::none() : copy_of(targets),
                 weights.empty() ? nb::none() : copy_of(weights)));
    if (result.size() != scores.size()) throw ValueError("the dense head must score every row");
    std::ranges::copy(to_span(result), scores.begin());
  };
}

void bind_metrics(nb::module_& module) {
  nb::class_<LogLoss>(module, "LogLoss").def(nb::init<int, float>(), "positive"_a, "prior"_a);
  nb::class_<SquaredError>(module, "SquaredError")
      .def(nb::init<double, double>(), "mean"_a, "deviation"_a);
  nb::class_<SoftmaxLoss>(module, "SoftmaxLoss")
      .def(nb::init<std::vector<float>>(), "log_shares"_a);
  nb::class_<Metrics>(module, "Metrics")
      .def(nb::init<const Loss&>())
      .def(
          "add",
          [](Metrics& metrics, const Vector<float>& scores, const Vector<double>& labels,
             const std::optional<Vector<float>>& weights) {
            metrics.add(to_span(scores), to_span(labels), span_or_none(weights));
          },
          "scores"_a, "labels"_a, "weights"_a = nb::none())
      .def("classes",
           [](const Metrics& metrics) {
             nb::list all;
             for (const auto& each : metrics.classes()) {
               all.append(nb::make_tuple(each.actual, each.predicted, each.correct));
             }
             return all;
           })
      .def_prop_ro("rows", &Metrics::rows)
      .def_prop_ro("mean_loss", &Metrics::mean_loss)
      .def_prop_ro("constant_loss", &Metrics::constant_loss)
      .def("auc", &Metrics::auc, WithoutGil())
      .def("runs", [](Metrics& metrics) {
        const auto each = [&runs = metrics.runs()](auto member) {
          std::vector<double> values(runs.size());
          std::ranges::transform(runs, values.begin(), member);
          return to_array(std::move(values));
        };
        using Run = Metrics::Run;
        return nb::make_tuple(each(&Run::score), each(&Run::rows), each(&Run::targets));
      });
}

auto score_cells(const Model& model, const Cells& cells, nb::handle dense_head) {
  return score_text(model, cells.batch, dense_head);
}

Metrics evaluate(const Model& model, Pass& rows, bool counted, nb::handle dense_head) {
  const DenseHead other = dense_head_of(dense_head);
  const ReleasedGil released;
  Metrics metrics(model.loss());
  score(model, rows, counted, other, [&](const Batch& ids, std::span<const float> scores) {
    metrics.add(scores, ids.labels, ids.weights);
  });
  return metrics;
}

auto train_on(Model& model, Pass& pass, const Steps& steps, std::int64_t rows,
              nb::handle dense_head) {
  const DenseHead other = dense_head_of(dense_head);
  const ReleasedGil released;
  const Progress progress = train(model, pass, steps, rows, other);
  return std::pair(progress.rows, progress.loss);
}

void bind_model(nb::module_& module) {
  nb::class_<FactorOptions>(module, "FactorOptions")
      .def(nb::init<std::int64_t, double, double, double, std::uint64_t>(), "rank"_a = 0,
           "lr"_a = 1, "l2"_a = 0, "halflife"_a = 1, "seed"_a = 0);
  nb::class_<Rate>(module, "Rate")
      .def(nb::init<float, float, float>(), "lr"_a, "start"_a, "count_share"_a = 1);
  nb::class_<Steps>(module, "Steps")
      .def(nb::init<std::vector<Rate>, std::int64_t, std::int64_t, std::int64_t, double>(),
           "rates"_a, "least_rows"_a, "most_rows"_a, "warm_up"_a, "mean_weight"_a = 1);
  module.def("mean_items", &mean_items, "features"_a, "sample"_a, WithoutGil());
  nb::class_<Model>(module, "Model")
      .def(nb::init<std::shared_ptr<Features>, const Loss&, double, const FactorOptions&>())
      .def("follow",
           [](Model& model) {
             nb::dict recycled;
             for (auto& [name, rows] : model.follow()) {
               recycled[nb::cast(name)] = to_array(std::move(rows));
             }
             return recycled;
           })
      .def("arrays", &arrays_of<Model>)
      .def("load", [](Model& model, nb::handle arrays) { model.load(StoredArrays(arrays).views); })
      .def("train", &train_on, "rows"_a, "steps"_a, "least_rows"_a, "dense_head"_a.none())
      .def("evaluate", &evaluate, "rows"_a, "counted"_a, "dense_head"_a.none())
      .def("score", &score_cells, "cells"_a, "dense_head"_a.none());
}

void bind_replay(nb::module_& module) {
  module.def(
      "save_replay",
      [](Encoder& encoder, Pass& rows) {
        State state;
        without_gil([&] { save_replay(encoder, rows, state); });
        return to_dict(state);
      },
      "encoder"_a, "rows"_a);
  module.def(
      "load_replay",
      [](Encoder& encoder, nb::handle arrays, const Vector<double>& labels,
         const std::optional<Vector<float>>& weights, RowStore& store) {
        load_replay(encoder, StoredArrays(arrays).views, to_span(labels), span_or_none(weights),
                    store);
      },
      "encoder"_a, "arrays"_a, "labels"_a, "weights"_a.none(), "store"_a);
}

void bind_residuals(nb::module_& module) {
  nb::class_<Gain>(module, "Gain")
      .def_ro("gain", &Gain::gain)
      .def_ro("spread", &Gain::spread)
      .def_ro("cells", &Gain::cells);
  nb::class_<Residuals>(module, "Residuals")
      .def(nb::init<const Model&, Pass&, const std::vector<std::string>&, double>(), "model"_a,
           "sample"_a, "terms"_a, "shrink"_a, WithoutGil())
      .def("gains", &Residuals::gains, WithoutGil());
}

}  // namespace

std::pair<nb::object, std::vector<ColumnReport>> score_text(const Model& model,
                                                            const TextBatch& text,
                                                            nb::handle dense_head) {
  std::vector<float> all;
  std::vector<ColumnReport> reports;
  {
    const DenseHead other = dense_head_of(dense_head);
    const ReleasedGil released;
    thread_local Batch kept;  // Allocating its columns would take much of one record's time.
    Batch rows = std::exchange(kept, {});
    reports = model.features().encoder().lookup(text, rows);
    score(model, rows, other, [&](const Batch&, std::span<const float> scores) {
      all.insert(all.end(), scores.begin(), scores.end());
    });
    if (text.rows == 1) kept = std::move(rows);
  }
  return std::pair(to_array(std::move(all)), std::move(reports));
}

void bind_trainer_model(nb::module_& module) {
  bind_metrics(module);
  bind_model(module);
  bind_replay(module);
  bind_residuals(module);
  bind_trainer_records(module);
}

}  // namespace hotrow::bindings
