// `hotrow._core.trainer`, from text to ids. Private; its objects take one caller at a time.
#include "trainer.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <limits>
#include <system_error>
#include <utility>

#include "hotrow/error.h"
#include "reading.h"
#include "trainer/features.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;
using namespace nb::literals;

// The element types of a model's arrays.
constexpr std::array kTypes{std::pair(DType::kFloat32, nb::dtype<float>()),
                            std::pair(DType::kFloat64, nb::dtype<double>()),
                            std::pair(DType::kInt64, nb::dtype<std::int64_t>()),
                            std::pair(DType::kUInt8, nb::dtype<std::uint8_t>())};

void bind_rows(nb::module_& module) {
  nb::class_<RowStore>(module, "RowStore")
      .def(nb::init<std::int64_t, int>(), "memory_bytes"_a, "spill_file"_a)
      .def("clear", &RowStore::clear)
      .def_prop_ro("rows", &RowStore::rows)
      .def_prop_ro("words", &RowStore::words)
      .def_prop_ro("digest", &RowStore::digest);
  nb::class_<Selection>(module, "Selection")
      .def(nb::init<std::uint64_t, double, double>(), "seed"_a = 0, "low"_a = 0, "high"_a = 1)
      .def("count", &Selection::count);
  nb::class_<Pass>(module, "Pass")
      .def(
          nb::init<const RowStore&, const Selection&, std::optional<std::uint64_t>, std::int64_t>(),
          "store"_a, "selection"_a, "seed"_a = nb::none(),
          "most_rows"_a = std::numeric_limits<std::int64_t>::max(), nb::keep_alive<1, 2>())
      .def("skip", &Pass::skip, WithoutGil());
}

std::vector<ColumnReport> encode(Encoder& encoder, const Cells& cells, const Vector<double>& labels,
                                 RowStore& store, bool count, nb::handle meanwhile) {
  const auto other_work = [&] {
    const nb::gil_scoped_acquire held;
    if (!meanwhile.is_none()) meanwhile();
  };
  if (std::cmp_not_equal(labels.size(), cells.batch.rows)) {
    throw ValueError("there are " + std::to_string(cells.batch.rows) + " rows, but " +
                     std::to_string(labels.size()) + " labels");
  }
  thread_local Batch rows;  // Kept, since fresh pages would have to be faulted in.
  auto reports =
      count ? encoder.update(cells.batch, rows, other_work) : encoder.lookup(cells.batch, rows);
  std::ranges::copy(to_span(labels), rows.labels.begin());
  store.append(rows);
  return reports;
}

// `add_up(array)` sums a NumPy array in place.
void bind_team(nb::module_& module) {
  nb::class_<Team>(module, "Team")
      .def(
          "__init__",
          [](Team* self, int rank, int size, std::vector<int> owners, nb::object add_up) {
            auto call = [add_up = std::move(add_up)](const View& numbers) {
              const nb::gil_scoped_acquire held;
              // Words are summed only with zeros, so their sign does not matter.
              const auto* type =
                  std::ranges::find(kTypes, numbers.dtype(), [](auto t) { return t.first; });
              const std::size_t count = numbers.size();
              add_up(nb::ndarray<nb::numpy>(
                         numbers.data(), 1, &count, nb::handle(), nullptr,
                         type == kTypes.end() ? nb::dtype<std::int32_t>() : type->second)
                         .cast(nb::rv_policy::reference));
            };
            new (self) Team{rank, size, std::move(owners), std::move(call)};
          },
          "rank"_a, "size"_a, "column_owners"_a, "add_up"_a);
}

void bind_encoder(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind")
      .value("categorical", Kind::kCategorical)
      .value("numeric", Kind::kNumeric)
      .value("integer", Kind::kInteger)
      .value("multi", Kind::kMulti);
  module.def(
      "infer_kinds", [](const Cells& sample) { return infer_kinds(sample.batch); }, WithoutGil());
  nb::class_<ColumnReport>(module, "ColumnReport")
      .def_ro("unseen", &ColumnReport::unseen)
      .def_ro("texts", &ColumnReport::texts)
      .def_ro("first_text_row", &ColumnReport::first_text_row);
  nb::class_<Limits>(module, "Limits")
      .def(nb::init<double, std::int64_t, std::optional<double>>(), "min_count"_a, "max_values"_a,
           "halflife"_a.none());
  nb::class_<Encoder>(module, "Encoder")
      .def(
          "__init__",
          [](Encoder* self, const ColumnSpecs& columns, const Limits& limits,
             const std::optional<StoredArrays>& arrays, const Team& team) {
            const Stored stored = arrays ? borrow(*arrays) : Stored();
            new (self) Encoder(columns, limits, arrays ? &stored : nullptr, team);
          },
          "columns"_a, "limits"_a, "arrays"_a.none(), "team"_a)
      .def("mirror", &Encoder::mirror, WithoutGil())
      .def("encode", &encode, "cells"_a, "labels"_a, "store"_a, "count"_a,
           "meanwhile"_a = nb::none(), WithoutGil())
      .def("never_repeated",
           [](Encoder& encoder) {
             std::vector<std::string> names;
             for (const Column& column : encoder.columns()) {
               if (column.kind != Kind::kCategorical || column.values.rows() == 1) continue;
               if (column.is_local && !column.values.has_repeats()) names.push_back(column.name);
             }
             return names;
           })
      .def("leave_out", &Encoder::leave_out);
}

void bind_features(nb::module_& module) {
  nb::enum_<Use>(module, "Use")
      .value("serving", Use::kServing)
      .value("training", Use::kTraining)
      .value("checkpoint", Use::kCheckpoint);
  nb::class_<Term>(module, "Term")
      .def_ro("name", &Term::name)
      .def_ro("is_main", &Term::is_main)
      .def_ro("is_bag", &Term::is_bag)
      .def_ro("is_local", &Term::is_local)
      .def_prop_ro("local_rows", &Term::local_rows)
      .def_prop_ro("rows", &Term::rows);
  nb::class_<Features>(module, "Features")
      .def(nb::init<std::shared_ptr<Encoder>, Pass&>())
      .def(nb::init<const Features&, const CrossSpecs&>())
      .def("__init__",
           [](Features* self, std::shared_ptr<Encoder> encoder, const CrossSpecs& crosses,
              const StoredArrays& arrays) {
             new (self) Features(std::move(encoder), crosses, borrow(arrays));
           })
      .def("admit", &Features::admit, WithoutGil())
      .def("arrays", &arrays_of<Features>)
      .def_prop_ro("terms", [](nb::handle self) {
        nb::list terms;
        for (const Term& term : nb::cast<const Features&>(self).terms()) {
          terms.append(nb::cast(term, nb::rv_policy::reference_internal, self));
        }
        return terms;
      });
}

}  // namespace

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

nb::dict to_dict(const State& state) {
  nb::dict arrays;
  for (const auto& [name, array] : state) {
    const View& view = array.view;
    const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
    const auto* type = std::ranges::find(kTypes, view.dtype(), [](auto t) { return t.first; });
    arrays[nb::cast(name)] = nb::ndarray<nb::numpy>(view.data(), shape.size(), shape.data(),
                                                    owner_of(array.owner), nullptr, type->second)
                                 .cast();
  }
  return arrays;
}

void bind_trainer(nb::module_& module) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetString(PyExc_OSError, error.what());
    }
  });
  nb::module_ submodule = module.def_submodule("trainer");
  bind_rows(submodule);
  bind_team(submodule);
  bind_encoder(submodule);
  bind_features(submodule);
  bind_trainer_model(submodule);
}

}  // namespace hotrow::bindings
