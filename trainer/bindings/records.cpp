// `hotrow._core.trainer`: scoring a few records that Python spelt, and explaining scores.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "trainer/bindings/arrays.h"
#include "trainer/bindings/model.h"
#include "trainer/bindings/text.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;

/// Cells, listed column after column, as a batch. Arrow would take longer than the scoring.
class ListedCells {
 public:
  ListedCells(const std::vector<std::string_view>& cells, std::vector<bool> decimal_commas) {
    for (const std::string_view cell : cells) starts_.push_back(std::ssize(bytes_ += cell));
    bytes_.append(kCacheLine, '\0');  // A reader may load a word past a cell's end
    std::array<const void*, 3> buffers{nullptr, starts_.data(), bytes_.data()};
    ArrowSchema schema{};
    schema.format = "U";
    ArrowArray array{};
    array.n_buffers = std::ssize(buffers);
    array.buffers = buffers.data();
    batch_.rows = std::ssize(cells) / std::max<std::int64_t>(std::ssize(decimal_commas), 1);
    for (std::int64_t column = 0; column < std::ssize(decimal_commas); ++column) {
      batch_.columns.emplace_back(schema, array, column * batch_.rows);
    }
    batch_.decimal_commas = std::move(decimal_commas);
  }

  [[nodiscard]] const TextBatch& batch() const { return batch_; }

 private:
  std::string bytes_;
  std::vector<std::int64_t> starts_{0};
  TextBatch batch_;
};

/// None if a cell is not of its column's kind, which the user must hear about.
nb::object score_listed(const Model& model, const std::vector<std::string_view>& cells,
                        std::vector<bool> decimal_commas, nb::handle dense_head) {
  const ListedCells listed(cells, std::move(decimal_commas));
  auto [scores, reports] = score_text(model, listed.batch(), dense_head);
  const auto is_odd = [](const ColumnReport& report) { return report.texts > 0; };
  return std::ranges::any_of(reports, is_odd) ? nb::none() : scores;
}

/// For each term, its ids in order: their examples, their rows, and what they add to the score of
/// their example's class in `classes`.
nb::list effects_of(const Model& model, const Cells& cells, const Vector<std::int64_t>& classes) {
  const auto chosen = to_span(classes);
  const auto is_class = [&](std::int64_t k) { return k >= 0 && k < model.width(); };
  if (std::ssize(chosen) != cells.batch.rows || !std::ranges::all_of(chosen, is_class)) {
    throw ValueError("each example must have one of the model's classes");
  }
  Batch encoded;
  Batch ids;
  model.features().encoder().lookup(cells.batch, encoded);
  model.features()({&encoded, 0, encoded.size()}, false, ids);
  nb::list all;
  std::vector<float> scores(model.width());
  for (std::int64_t term = 0; term < std::ssize(ids.columns); ++term) {
    std::vector<std::int64_t> examples;
    std::vector<std::int64_t> rows;
    std::vector<float> effects;
    for (std::int64_t example = 0; example < ids.size(); ++example) {
      const auto bag = ids.columns[term].of_rows(example, example + 1);
      for (const Word id : bag) {
        std::ranges::fill(scores, 0);
        model.weights().add_id(term, id, item_share(std::ssize(bag)), scores);
        examples.push_back(example);
        rows.push_back(row_of(id));
        effects.push_back(scores[chosen[example]]);
      }
    }
    all.append(nb::make_tuple(to_array(std::move(examples)), to_array(std::move(rows)),
                              to_array(std::move(effects))));
  }
  return all;
}

}  // namespace

void bind_trainer_records(nb::module_& module) {
  using namespace nb::literals;
  module.def("score_listed", score_listed, "model"_a, "cells"_a, "decimal_commas"_a,
             "dense_head"_a.none());
  module.def("effects_of", effects_of);
  module.def("priors_of", [](const Model& model) {
    const auto priors = priors_of(model.loss());
    return to_array(std::vector(priors.begin(), priors.end()));
  });
}

}  // namespace hotrow::bindings
