// The `DiskTables` class.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bags.h"
#include "numpy.h"
#include "tables/update.h"

namespace hotrow::bindings {
namespace {

using nb::handle;
using Path = std::filesystem::path;

DiskTables py_disk_tables(const Path& folder, handle sizes_in, handle settings, handle given,
                          handle memory_in, handle base_in) {
  const char* op = "DiskTables";
  const std::vector<TableSize> sizes = table_sizes(op, sizes_in);
  const TablesOptions options = tables_options(op, sizes, settings, given);
  const std::int64_t memory = integer({op, "memory"}, memory_in);
  std::vector<BasePart> base;
  for (const handle part : base_in) {
    base.push_back({nb::cast<std::int64_t>(part.attr("table")), nb::cast<Path>(part.attr("path")),
                    nb::cast<std::int64_t>(part.attr("offset")),
                    nb::cast<std::int64_t>(part.attr("rows")),
                    float_named(op, nb::cast<std::string>(part.attr("dtype")))});
  }
  return without_gil([&] { return DiskTables(folder, sizes, options, memory, base); });
}

DiskTables py_open_disk_tables(const Path& folder, handle memory_in) {
  const std::int64_t memory = integer({"DiskTables.open", "memory"}, memory_in);
  return interruptibly([&] { return DiskTables::open(folder, memory); });
}

void check_on_host(const CallDevice& device) {
  if (device.is_gpu()) Checks(device.op()).fail("the batch is on a GPU, but must be on the CPU");
}

void py_disk_prefetch(DiskTables& tables, handle bags_in) {
  CallDevice device("DiskTables.prefetch");
  const BagArrays arrays(device, bags_in);
  check_on_host(device);
  without_gil([&] { tables.prefetch(arrays.bags()); });
}

nb::object py_disk_forward(DiskTables& tables, handle bags_in, handle out) {
  CallDevice device("DiskTables.forward");
  const BagArrays arrays(device, bags_in);
  check_on_host(device);
  Result result(device, out, arrays.ids(), tables.output_dtype(),
                tables.output_shape(arrays.bags()));
  const auto pool = [&] { tables.forward(arrays.bags(), result.view()); };
  out.is_none() ? interruptibly(pool) : without_gil(pool);
  return result.finish();
}

void py_disk_update(DiskTables& tables, handle grad_in, handle bags_in) {
  CallDevice device("DiskTables.update");
  const auto grad = device.input("grad", grad_in);
  const BagArrays arrays(device, bags_in);
  check_on_host(device);
  interruptibly([&] { tables.update(grad, arrays.bags()); });
}

void py_disk_update_rows(DiskTables& tables, const CheckedOptimizer& optimizer, handle rows_in,
                         handle values_in, handle counts_in, bool only_loads) {
  const char* op = "DiskTables.update";
  const Array rows = Array::ids({op, "rows"}, rows_in);
  const Array values = Array::input({op, "values"}, values_in);
  std::optional<Array> counts;
  if (!counts_in.is_none()) counts = Array::input({op, "counts"}, counts_in);
  without_gil([&] {
    hotrow::detail::update_rows(tables, optimizer.settings(), rows, values,
                                counts ? std::optional<ConstView>(*counts) : std::nullopt,
                                only_loads);
  });
}

nb::object py_disk_read(DiskTables& tables, handle table_in, handle ids_in) {
  const char* op = "DiskTables.read";
  const std::int64_t table = integer({op, "table"}, table_in);
  const Array ids = Array::ids({op, "ids"}, ids_in);
  const std::vector<TableSize>& sizes = tables.sizes();
  const std::int64_t width = table >= 0 && table < std::ssize(sizes) ? sizes[table].width : 0;
  const DType dtype = without_gil([&] { return tables.options().dtype; });
  Result result(ids, dtype, ids.view().shape().append(width));
  interruptibly([&] { tables.read(table, ids, result.view()); });
  return result.finish();
}

nb::object py_changed_rows(DiskTables& tables, std::int64_t table) {
  auto rows = interruptibly([&] { return tables.changed_rows(table); });
  rows.reserve(1);
  const View view(rows);
  return wrap_numpy(view, owner_of(std::move(rows)));
}

/// With every setting that any rule has.
nb::dict py_disk_optimizer(const DiskTables& tables) {
  const Optimizer own = without_gil([&] { return tables.options().optimizer; });
  nb::dict all;
  all["rule"] = own.rule;
  all["lr"] = own.lr;
  all["eps"] = own.eps;
  all["weight_decay"] = own.weight_decay;
  all["betas"] = nb::make_tuple(own.beta1, own.beta2);
  all["initial_accumulator_value"] = own.initial_accumulator_value;
  all["halflife"] = own.halflife;
  all["cowclip"] =
      own.cowclip ? nb::object(nb::make_tuple(own.cowclip->ratio, own.cowclip->floor)) : nb::none();
  all["own"] = own.own;
  return all;
}

nb::dict py_disk_form(const DiskTables& tables) {
  const TablesOptions options = without_gil([&] { return tables.options(); });
  nb::list sizes;
  for (const auto& [rows, width] : tables.sizes()) sizes.append(nb::make_tuple(rows, width));
  nb::dict form;
  form["sizes"] = sizes;
  form["dtype"] = name_of(options.dtype);
  form["mode"] = std::array{"sum", "mean", "max"}.at(static_cast<int>(options.mode));
  form["features"] = options.features;
  form["base"] = without_gil([&] { return hotrow::detail::base_files(tables); });
  return form;
}

nb::dict py_disk_stats(const DiskTables& tables) {
  const DiskStats stats = without_gil([&] { return tables.stats(); });
  nb::dict all;
  all["hits"] = stats.hits;
  all["misses"] = stats.misses;
  all["prefetched"] = stats.prefetched;
  all["bytes_read"] = stats.bytes_read;
  all["bytes_written"] = stats.bytes_written;
  all["stored_rows"] = stats.stored_rows;
  return all;
}

}  // namespace

void bind_disk_tables(nb::module_& module) {
  const WithoutGil released;
  nb::class_<DiskTables>(module, "DiskTables")
      .def("step", &DiskTables::step, released)
      .def("lr", &DiskTables::lr, released)
      .def("set_lr", &DiskTables::set_lr, released)
      .def("commit", &DiskTables::commit, released)
      .def("close", &DiskTables::close, released)
      .def("is_closed", &DiskTables::is_closed)
      .def("changed_rows", py_changed_rows)
      .def("optimizer", py_disk_optimizer)
      .def("form", py_disk_form)
      .def("stats", py_disk_stats);
  define(module, "disk_tables", py_disk_tables);
  define(module, "open_disk_tables", py_open_disk_tables);
  define(module, "disk_prefetch", py_disk_prefetch);
  define(module, "disk_forward", py_disk_forward);
  define(module, "disk_update", py_disk_update);
  define(module, "disk_update_rows", py_disk_update_rows);
  define(module, "disk_read", py_disk_read);
}

}  // namespace hotrow::bindings
