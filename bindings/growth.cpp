// Tables that grow under Python's tensors, and holding off a vocabulary's steps.
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <list>

#include "bags.h"
#include "numpy.h"
#include "tables/keyed_rows.h"
#include "tables/vocabulary/core.h"

namespace hotrow::bindings {
namespace {

using hotrow::detail::core_of;

/// Calls `function()` while no other thread changes the vocabularies, or the tables unless null.
nb::object py_while_held(std::vector<const Vocabulary*> vocabularies, const Tables* tables,
                         nb::handle function) {
  std::ranges::sort(vocabularies);  // All threads take the locks in one order
  std::list<Lock::Turn> turns;
  without_gil([&] {
    for (const Vocabulary* each : vocabularies) turns.emplace_back(core_of(*each).lock);
    if (tables != nullptr) turns.emplace_back(hotrow::detail::follower_of(*tables).lock);
  });
  return call_python(function);
}

nb::object bytes_of(const RowArray& array) {
  const SharedView shared = array.share();
  const std::int64_t bytes = shared.view.size() * size_of(shared.view.dtype());
  return wrap_numpy({shared.view.data(), DType::kUInt8, {bytes}}, owner_of(shared.owner));
}

/// What it held stays, and most often stays where it is.
nb::object py_resized(RowArray& array, std::int64_t rows) {
  array.reserve(host_backend(), rows);
  array.set_rows(rows);
  return bytes_of(array);
}

std::shared_ptr<KeyedRows> py_keyed_rows(const Vocabulary& vocabulary, std::uint64_t seed,
                                         double scale) {
  const Lock::Turn turn(core_of(vocabulary).lock);
  auto rows = std::make_shared<KeyedRows>(mix64(seed, 0), scale, vocabulary.rows());
  core_of(vocabulary).add_follower(rows, 0);
  return rows;
}

nb::object py_hold_weights(KeyedRows& rows, const std::string& dtype, std::int64_t width,
                           std::int64_t most_rows) {
  rows.hold_weights(float_named("DynamicEmbedding", dtype), width, most_rows);
  return bytes_of(*rows.weights());  // NOLINT(*-unchecked-optional-access)
}

}  // namespace

void bind_growth(nb::module_& module) {
  define(module, "while_held", py_while_held);
  nb::class_<RowArray>(module, "GrowingBytes").def("resized", py_resized);
  module.def("growing_bytes", [](std::int64_t row_bytes) {
    return RowArray(DType::kUInt8, {row_bytes}, INT64_MAX);
  });
  nb::class_<KeyedRows>(module, "KeyedRows")
      .def("hold_weights", py_hold_weights)
      .def("drop_weights", &KeyedRows::drop_weights)
      .def("weights",
           [](const KeyedRows& rows) {
             return rows.weights() ? bytes_of(*rows.weights()) : nb::none();
           })
      .def("address",
           [](const KeyedRows& rows) {
             return reinterpret_cast<std::uintptr_t>(rows.weights() ? rows.weights()->view().data()
                                                                    : nullptr);
           })
      .def("has_changed", &KeyedRows::has_changed)
      .def("recycled", [](const KeyedRows& rows) { return to_array(rows.recycled()); })
      .def("settle", &KeyedRows::settle);
  module.def("keyed_rows", py_keyed_rows, WithoutGil());
}

}  // namespace hotrow::bindings
