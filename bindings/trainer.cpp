// `hotrow._core.trainer`: private to the package. Its objects take one caller at a time.
#include "trainer/trainer.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "array.h"
#include "bindings.h"
#include "reading.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;
using namespace nb::literals;

// The element types of a model's arrays.
constexpr std::array kTypes{std::pair(DType::kFloat32, nb::dtype<float>()),
                            std::pair(DType::kFloat64, nb::dtype<double>()),
                            std::pair(DType::kInt64, nb::dtype<std::int64_t>()),
                            std::pair(DType::kUInt8, nb::dtype<std::uint8_t>())};

nb::object share(const SharedView& array) {
  const nb::object owner = owner_of(array.owner);
  const std::vector<std::size_t> shape(array.view.shape().begin(), array.view.shape().end());
  const auto* type = std::ranges::find(kTypes, array.view.dtype(), [](auto t) { return t.first; });
  return nb::ndarray<nb::numpy, nb::ro>(array.view.data(), shape.size(), shape.data(), owner,
                                        nullptr, type->second)
      .cast();
}

using StoredArrays = std::map<std::string, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;

// What no model holds is left out, and so is reported as absent if it is needed.
Stored borrow(const StoredArrays& arrays) {
  Stored stored;
  for (const auto& [name, array] : arrays) {
    const auto* type = std::ranges::find(kTypes, array.dtype(), [](auto t) { return t.second; });
    if (type == kTypes.end() || array.ndim() < 1 || array.ndim() > 2) continue;
    const std::int64_t* size = array.shape_ptr();
    const Shape shape = array.ndim() == 1 ? Shape{size[0]} : Shape{size[0], size[1]};
    stored.emplace(name, ConstView(array.data(), type->first, shape));
  }
  return stored;
}

void bind_kinds(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind")
      .value("categorical", Kind::kCategorical)
      .value("numeric", Kind::kNumeric)
      .value("integer", Kind::kInteger);
  module.def(
      "infer_kinds", [](const Cells& sample) { return infer_kinds(sample.batch); }, WithoutGil());
  nb::class_<ColumnReport>(module, "ColumnReport")
      .def_ro("unseen", &ColumnReport::unseen)
      .def_ro("texts", &ColumnReport::texts)
      .def_ro("first_text_row", &ColumnReport::first_text_row);
}

void bind_model(nb::module_& module) {
  nb::class_<Metrics>(module, "Metrics")
      .def(nb::init<>())
      .def("add",
           [](Metrics& metrics, const Vector<float>& logits, const Vector<float>& labels) {
             metrics.add(to_span(logits), to_span(labels));
           })
      .def_prop_ro("rows", &Metrics::rows)
      .def_prop_ro("positives", &Metrics::positives)
      .def_prop_ro("logloss", &Metrics::logloss)
      .def("auc", &Metrics::auc, WithoutGil());

  nb::class_<Model>(module, "Model")
      .def("__init__",
           [](Model* self, const ColumnSpecs& columns, const CrossSpecs& crosses, std::int64_t rank,
              const StoredArrays& arrays) {
             new (self) Model(columns, crosses, rank, borrow(arrays));
           })
      .def(
          "arrays",
          [](const Model& model, bool with_optimizer) {
            nb::dict arrays;
            for (const auto& [name, array] : model.save(with_optimizer)) {
              arrays[nb::cast(name)] = share(array);
            }
            return arrays;
          },
          "with_optimizer"_a = false)
      .def("score", [](const Model& model, const Cells& cells) {
        EncodedBatch encoded;
        Model::Workspace work;
        {
          const nb::gil_scoped_release released;
          encoded = model.encoder().lookup(cells.batch);
          model.forward(encoded.rows, work);
        }
        return std::pair(to_numpy(std::move(work.logits)), std::move(encoded.reports));
      });
}

void bind_training(nb::module_& module) {
  nb::class_<Dataset>(module, "Dataset")
      .def(
          "__init__",
          [](Dataset* self, const ColumnSpecs& columns, double validation_share, std::uint64_t seed,
             std::int64_t memory_bytes, int spill_file, double min_count,
             std::optional<std::int64_t> max_rows, std::optional<double> halflife) {
            new (self) Dataset(columns, validation_share, seed, memory_bytes, spill_file,
                               {min_count, max_rows, halflife});
          },
          "columns"_a, "validation_share"_a, "seed"_a, "memory_bytes"_a, "spill_file"_a,
          "min_count"_a = 1, "max_rows"_a = nb::none(), "halflife"_a = nb::none())
      .def(
          "add",
          [](Dataset& data, const Cells& cells, const Vector<float>& labels) {
            return data.add(cells.batch, to_span(labels));
          },
          WithoutGil())
      .def("distinct_values",
           [](const Dataset& data) {
             std::map<std::string, std::int64_t> counts;
             for (const Column& column : data.encoder.columns()) {
               if (column.has_values()) counts[column.name] = column.values.rows() - 1;
             }
             return counts;
           })
      .def("leave_out",
           [](Dataset& data, const std::string& name) { data.encoder.leave_out(name); })
      .def_prop_ro("rows", [](const Dataset& data) { return data.store.rows(); })
      .def_prop_ro("validation_rows",
                   [](const Dataset& data) { return data.store.rows(Part::kValidation); });

  nb::class_<Trainer>(module, "Trainer")
      .def(
          "__init__",
          [](Trainer* self, Dataset& data, const CrossSpecs& crosses, std::int64_t rank,
             std::int64_t batch_size, double lr, double l2, double halflife, float prior,
             bool swap_labels, std::uint64_t seed) {
            const nb::gil_scoped_release released;
            new (self) Trainer(std::move(data), {crosses, rank, batch_size, lr, l2, halflife, prior,
                                                 swap_labels, seed});
          },
          "dataset"_a, "crosses"_a, "rank"_a, "batch_size"_a, "lr"_a, "l2"_a, "halflife"_a,
          "prior"_a, "swap_labels"_a, "seed"_a)
      .def("restart", &Trainer::restart, WithoutGil())
      .def("begin_epoch", &Trainer::begin_epoch)
      .def(
          "advance",
          [](Trainer& self, std::int64_t rows) {
            const Progress progress = self.advance(rows);
            return std::pair(progress.rows, progress.loss);
          },
          WithoutGil())
      .def("validate", &Trainer::validate, WithoutGil())
      .def_prop_ro("model", &Trainer::model);
}

}  // namespace

void bind_trainer(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetString(PyExc_OSError, error.what());
    }
  });
  nb::module_ submodule = module.def_submodule("trainer");
  bind_kinds(submodule);
  bind_model(submodule);
  bind_training(submodule);
}

}  // namespace hotrow::bindings
