// The `Tables` class.
#include <nanobind/stl/string.h>

#include "bags.h"
#include "numpy.h"
#include "ops/checks.h"

namespace hotrow::bindings {

using nb::handle;

std::vector<TableSize> table_sizes(const char* op, handle listed) {
  std::vector<TableSize> sizes;
  for (const handle size : listed) {
    const std::string name = "sizes[" + std::to_string(sizes.size()) + "]";
    const auto both = integers({op, name.c_str()}, size);
    sizes.push_back({both.at(0), both.at(1)});
  }
  return sizes;
}

TablesOptions tables_options(const char* op, std::span<const TableSize> sizes, handle settings,
                             handle given) {
  TablesOptions options{.optimizer = optimizer_from(op, settings),
                        .dtype = float_named(op, nb::cast<std::string>(given["dtype"])),
                        .mode = pooling(op, given["mode"]),
                        .seed = static_cast<std::uint64_t>(integer({op, "seed"}, given["seed"])),
                        .init_scale = optional_real({op, "init_scale"}, given["init_scale"])};
  if (!given["features"].is_none()) {
    options.features = integers({op, "features"}, given["features"]);
    if (!sizes.empty()) Checks(op).features(options.features, std::ssize(sizes));
  }
  return options;
}

namespace {

Tables py_tables(handle sizes_in, handle settings, handle given) {
  const std::vector<TableSize> sizes = table_sizes("Tables", sizes_in);
  const TablesOptions options = tables_options("Tables", sizes, settings, given);
  return interruptibly([&] { return Tables(sizes, options); });
}

nb::object py_tables_forward(const Tables& tables, handle bags_in, handle out) {
  CallDevice device("Tables.forward");
  const BagArrays arrays(device, bags_in);
  const Shape shape = without_gil([&] { return tables.output_shape(arrays.bags()); });
  Result result(device, out, arrays.ids(), tables.output_dtype(), shape);
  const auto pool = [&] { tables.forward(device.context(), arrays.bags(), result.view()); };
  out.is_none() && !device.is_gpu() ? interruptibly(pool) : without_gil(pool);
  return result.finish();
}

void py_tables_update(Tables& tables, handle grad_in, handle bags_in) {
  CallDevice device("Tables.update");
  const auto grad = device.input("grad", grad_in);
  const BagArrays arrays(device, bags_in);
  const auto update = [&] { tables.update(device.context(), grad, arrays.bags()); };
  device.is_gpu() ? without_gil(update) : interruptibly(update);
}

/// A view or, of tables on a GPU, a copy.
nb::object py_tables_array(const Tables& tables, const std::string& part, std::int64_t table) {
  const auto get = [&] {
    if (part == "weights") return tables.weights(table);
    if (part == "moments") return tables.moments(table);
    return part == "counter" ? tables.counter(table) : tables.prev_iter(table);
  };
  const SharedView shared = without_gil([&]() -> SharedView {
    const Context place = hotrow::detail::place_of(tables);
    if (place.device == Device::kCpu) return get();
    check_cuda_devices();
    const SharedView far = get();
    const std::int64_t bytes = far.view.size() * size_of(far.view.dtype());
    const Memory copy = host_backend().allocate_lasting(bytes);
    backend_for(place)->transfer(copy.get(), far.view.data(), bytes);
    return {{copy.get(), far.view.dtype(), far.view.shape()}, copy};
  });
  return wrap_numpy(shared.view, owner_of(shared.owner));
}

int gpu_of(const Tables& tables) {
  const Context place = hotrow::detail::place_of(tables);
  return place.device == Device::kCpu ? kHost : place.device_index;
}

void py_move(Tables& tables, int gpu) {
  tables.move_to(gpu == kHost ? Context{} : Context{Device::kCuda, gpu});
}

}  // namespace

void bind_tables(nb::module_& module) {
  const WithoutGil released;
  nb::class_<Tables>(module, "Tables")
      .def("step", &Tables::step, released)
      .def("set_step", &Tables::set_step, released)
      .def("move_to", py_move, released)
      .def("gpu", gpu_of, released)
      .def("follow", &Tables::follow, released)
      .def("lr", &Tables::lr, released)
      .def("set_lr", &Tables::set_lr, released);
  define(module, "tables", py_tables);
  define(module, "tables_forward", py_tables_forward);
  define(module, "tables_update", py_tables_update);
  module.def("tables_array", py_tables_array);
}

}  // namespace hotrow::bindings
