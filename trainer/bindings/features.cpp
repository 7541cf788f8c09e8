// `hotrow._core.trainer`, from text to ids. Private; its objects take one caller at a time.
#include "trainer/bindings/arrays.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "hotrow/error.h"
#include "trainer/bindings/text.h"
#include "trainer/features/features.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;
using namespace nb::literals;

void bind_rows(nb::module_& module) {
  nb::class_<RowStore>(module, "RowStore")
      .def(nb::init<std::int64_t, int>(), "memory_bytes"_a, "spill_file"_a)
      .def("clear", &RowStore::clear)
      .def_prop_ro("rows", &RowStore::rows)
      .def_prop_ro("words", &RowStore::words)
      .def_prop_ro("digest", &RowStore::digest);
  nb::class_<Selection>(module, "Selection")
      .def(nb::init<std::uint64_t, double, double, std::int64_t>(), "seed"_a = 0, "low"_a = 0,
           "high"_a = 1, "drawing"_a = INT64_MAX)
      .def("count", &Selection::count);
  nb::class_<Pass>(module, "Pass")
      .def(
          nb::init<const RowStore&, const Selection&, std::optional<std::uint64_t>, std::int64_t>(),
          "store"_a, "selection"_a, "seed"_a = nb::none(),
          "most_rows"_a = std::numeric_limits<std::int64_t>::max(), nb::keep_alive<1, 2>())
      .def("skip", &Pass::skip, WithoutGil());
}

std::vector<ColumnReport> encode(Encoder& encoder, const Cells& cells, const Vector<double>& labels,
                                 RowStore& store, bool count,
                                 const std::optional<Vector<float>>& weights, bool long_steps,
                                 nb::handle callback) {
  if (std::cmp_not_equal(labels.size(), cells.batch.rows)) {
    throw ValueError("there are " + std::to_string(cells.batch.rows) + " rows, but " +
                     std::to_string(labels.size()) + " labels");
  }
  thread_local Batch rows;  // Kept, since fresh pages would have to be faulted in.
  const auto meanwhile = [&] {
    const HeldGil held;
    if (!callback.is_none()) call_python(callback);
  };
  auto reports = count ? encoder.update(cells.batch, rows, long_steps, meanwhile)
                       : encoder.lookup(cells.batch, rows);
  std::ranges::copy(to_span(labels), rows.labels.begin());
  rows.weights.clear();
  if (weights) rows.weights.assign(weights->data(), weights->data() + weights->size());
  store.append(rows);
  return reports;
}

/// `add_up(array)` sums a NumPy array in place. It gets a copy, as an exchange that has failed may
/// still be writing to it.
void sum_over_ranks(nb::handle add_up, const View& numbers) {
  const HeldGil held;
  // Words are summed only with zeros, so their sign does not matter.
  const DType dtype = numbers.dtype() == DType::kUInt32 ? DType::kInt32 : numbers.dtype();
  const std::int64_t bytes = numbers.size() * size_of(dtype);
  Buffer buffer(bytes);
  const View copy(buffer.data(), dtype, {numbers.size()});
  const nb::object array = wrap_numpy(copy, owner_of(std::move(buffer)));
  std::copy_n(numbers.data(), bytes, copy.data());
  add_up(array);
  std::copy_n(copy.data(), bytes, numbers.data());
}

void bind_shards(nb::module_& module) {
  nb::class_<ColumnShards>(module, "ColumnShards")
      .def(
          "__init__",
          [](ColumnShards* self, int rank, int size, std::vector<int> owners, nb::object add_up) {
            auto call = [add_up = std::move(add_up)](const View& numbers) {
              sum_over_ranks(add_up, numbers);
            };
            new (self) ColumnShards{rank, size, std::move(owners), std::move(call)};
          },
          "rank"_a, "size"_a, "column_owners"_a, "add_up"_a);
}

void bind_encoder(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind")
      .value("categorical", Kind::kCategorical)
      .value("numeric", Kind::kNumeric)
      .value("integer", Kind::kInteger)
      .value("multi", Kind::kMulti)
      .value("date", Kind::kDate)
      .value("text", Kind::kText)
      .value("vector", Kind::kVector);
  module.attr("any_cells") = kAnyCells;
  module.def("parts_of", [](const std::string& name, Kind kind, const std::string& format) {
    std::vector<std::pair<std::string, Kind>> parts;
    for (const PartSpec& part : parts_of({name, kind, format}))
      parts.emplace_back(part.name, part.kind);
    return parts;
  });
  module.def(
      "infer_kinds", [](const Cells& sample) { return infer_kinds(sample.batch); }, WithoutGil());
  nb::class_<ColumnReport>(module, "ColumnReport")
      .def_ro("kind", &ColumnReport::kind)
      .def_ro("unseen", &ColumnReport::unseen)
      .def_ro("texts", &ColumnReport::texts)
      .def_ro("first_text_row", &ColumnReport::first_text_row);
  nb::class_<Limits>(module, "Limits")
      .def(nb::init<double, std::int64_t, std::optional<double>>(), "min_count"_a, "max_values"_a,
           "halflife"_a.none());
  nb::class_<Encoder>(module, "Encoder")
      .def(
          "__init__",
          [](Encoder* self, const ColumnSpecs& columns, const Limits& limits, nb::handle arrays,
             const ColumnShards& shards) {
            std::optional<StoredArrays> stored;
            if (!arrays.is_none()) stored.emplace(arrays);
            new (self) Encoder(columns, limits, stored ? &stored->views : nullptr, shards);
          },
          "columns"_a, "limits"_a, "arrays"_a.none(), "shards"_a)
      .def("mirror", &Encoder::mirror, WithoutGil())
      .def("encode", &encode, "cells"_a, "labels"_a, "store"_a, "count"_a, "weights"_a = nb::none(),
           "long_steps"_a = false, "meanwhile"_a = nb::none(), WithoutGil())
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
              nb::handle arrays) {
             new (self) Features(std::move(encoder), crosses, StoredArrays(arrays).views);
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

void bind_layout(nb::module_& trainer) {
  using namespace layout;
  nb::module_ module = trainer.def_submodule("layout");
  for (std::string prefix : {kValues, kBuckets, kCrosses, kKeys, kOwners, kCounts, kText,
                             kTextLengths, kWeights, kFactors, kMoments, kCuts, kDeep, kReplay}) {
    module.attr(prefix.substr(0, prefix.size() - 1).c_str()) = prefix;
  }
  module.attr("main_resolution") = Buckets::kResolutions[Buckets::kMainLevel];
  module.attr("longest_text") = Spellings::kMostBytes;
  module.def("count_buckets", [](const Vector<float>& counts) {
    std::vector<std::uint8_t> buckets(counts.size());
    std::ranges::transform(to_span(counts), buckets.begin(), Values::count_bucket_for_others);
    return to_array(std::move(buckets));
  });
  module.def("parts_of_cross", [](std::uint64_t key) {
    const auto part = [](Word code) { return std::pair(row_of(code), code >> kRowBits); };
    return std::pair(part(key % (Word{1} << kCodeBits)), part(key >> kCodeBits));
  });
}

}  // namespace

StoredArrays::StoredArrays(nb::handle arrays) {
  for (const nb::handle key : arrays) {
    const auto text = nb::cast<std::string>(key);
    const Name name{"the model", text.c_str()};
    const View view = borrow_numpy(name, held.emplace_back(to_plain_numpy(name, arrays[key]))).view;
    // What no model holds is left out, and so is reported as absent if it is needed.
    if (view.rank() == 1 || view.rank() == 2) views.emplace(text, view);
  }
}

nb::dict to_dict(const State& state) {
  nb::dict arrays;
  for (const auto& [name, array] : state) {
    arrays[nb::cast(name)] = wrap_numpy(array.view, owner_of(array.owner));
  }
  return arrays;
}

void bind_trainer(nb::module_& module) {
  bind_reading(module);
  nb::module_ submodule = module.def_submodule("trainer");
  bind_layout(submodule);
  bind_rows(submodule);
  bind_shards(submodule);
  bind_encoder(submodule);
  bind_features(submodule);
  bind_trainer_model(submodule);
}

}  // namespace hotrow::bindings
