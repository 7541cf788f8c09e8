// What `hotrow.distributed` does to each id and key.
#include <algorithm>

#include "keys.h"
#include "numpy.h"
#include "sharding/stacks.h"
#include "tables/normal_rows.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

void check_ranks(const Checks& check, std::int64_t ranks) {
  if (ranks < 1) check.fail("ranks is ", ranks, ", but must be at least 1");
}

/// Takes three numbers for each table, as in `StackedTable`. Gives each id's place and, for each
/// stack, a tuple of its route's fields.
nb::object py_route_rows(handle ids, handle features_in, handle bounds_in, handle tables_in,
                         std::int64_t ranks) {
  const char* op = "route_rows";
  const Checks check(op);
  const auto features = integers({op, "features"}, features_in);
  const auto bounds = integers({op, "bounds"}, bounds_in);
  const auto numbers = integers({op, "tables"}, tables_in);
  std::vector<StackedTable> tables;
  for (std::size_t at = 0; at + 3 <= numbers.size(); at += 3) {
    tables.push_back({numbers[at], numbers[at + 1], numbers[at + 2]});
    if (std::cmp_greater(numbers[at], at / 3) || numbers[at] < 0) {
      check.fail("stacks must be numbered in order from 0");
    }
  }
  check_ranks(check, ranks);
  check.features(features, std::ssize(tables));
  std::vector<StackRoute> routes;
  const nb::object places = Keys({op, "ids"}, ids).rows([&](const auto& given, const View& out) {
    const KeyBatch batch(check, given, out);
    const Ids all(reinterpret_cast<const std::int64_t*>(batch.keys), batch.size);
    if (bounds.size() != features.size() + 1 || bounds.front() != 0 ||
        bounds.back() != batch.size || !std::ranges::is_sorted(bounds)) {
      check.fail("bounds must divide the ids among the features");
    }
    if (std::ranges::any_of(all, [](auto id) { return id < 0; })) {
      check.fail<IndexError>("ids must not be negative");
    }
    routes = route_rows(all, features, bounds, tables, ranks, out.as<std::int64_t>());
  });
  nb::list listed;
  for (StackRoute& route : routes) {
    listed.append(
        nb::make_tuple(to_array(std::move(route.names)), to_array(std::move(route.counts)),
                       to_array(std::move(route.sizes)),
                       route.padding_place == kNoId ? nb::none() : nb::cast(route.padding_place)));
  }
  return nb::make_tuple(places, listed);
}

nb::object py_gather_from_stack(handle tables_in, handle first_rows_in, handle rows_in) {
  const char* op = "gather_from_stack";
  const Checks check(op);
  const auto first_rows = integers({op, "first_rows"}, first_rows_in);
  const auto rows = Array::ids({op, "rows"}, rows_in);
  check.id_type({"rows", rows});
  if (first_rows.empty() || first_rows.size() != nb::len(tables_in) || first_rows.front() != 0 ||
      !std::ranges::is_sorted(first_rows)) {
    check.fail("first_rows must rise from 0, with one entry for each table");
  }
  const Array like = Array::input({op, "table"}, tables_in[0]);
  std::vector<nb::object> held;
  std::vector<ConstView> tables;
  for (const handle given : tables_in) {
    const Array table = Array::input({op, "table"}, given);
    table.keep_in(held);
    tables.push_back(table);
  }
  check.rank({"table", like}, 2);
  Result result(like, like.view().dtype(), {rows.view().size(), like.view().dim(1)});
  without_gil([&] {
    const Operand wide(host_backend(), rows, DType::kInt64);
    gather_from_stack(tables, first_rows, wide.ids(), result.view());
  });
  return result.finish();
}

/// Each key's place; the distinct keys, their counts, and how many each owner has; and their text.
/// Strings are listed by their lengths, and integers have no text.
nb::object py_route_keys(const char* op, handle keys, std::int64_t ranks) {
  const Checks check(op);
  check_ranks(check, ranks);
  KeyRoute route;
  std::optional<std::vector<std::uint8_t>> text;
  const nb::object places = Keys({op, "keys"}, keys).rows([&](const auto& given, const View& out) {
    const KeyBatch batch(check, given, out);
    route = route_keys(batch, ranks, out.as<std::int64_t>());
    if (batch.strings == nullptr) return;
    text.emplace();
    for (std::size_t i = 0; i < route.positions.size(); ++i) {
      const std::string_view key = batch.strings[route.positions[i]];
      text->insert(text->end(), key.begin(), key.end());
      route.names[i] = std::ssize(key);
    }
  });
  return nb::make_tuple(places, to_array(std::move(route.names)), to_array(std::move(route.counts)),
                        to_array(std::move(route.sizes)),
                        text ? to_array(std::move(*text)) : nb::none());
}

template <class Map>
nb::object map_keys(const char* op, handle keys, const Map& map) {
  return Keys({op, "keys"}, keys).rows([&](const auto& given, const View& out) {
    const KeyBatch batch(Checks(op), given, out);
    std::transform(batch.keys, batch.keys + batch.size, out.as<std::int64_t>(), map);
  });
}

nb::object py_key_bits(handle keys) {
  return map_keys("key_bits", keys, [](auto key) { return static_cast<std::int64_t>(key); });
}

nb::object py_key_owners(handle keys, std::int64_t ranks) {
  check_ranks(Checks("key_owners"), ranks);
  return map_keys("key_owners", keys, [=](auto key) { return owner_of_key(key, ranks); });
}

nb::list py_split_text(const nb::bytes& text, handle lengths) {
  nb::list strings;
  std::size_t begin = 0;
  for (const std::int64_t length : integers({"split_text", "lengths"}, lengths)) {
    if (length < 0 || std::cmp_greater(length, text.size() - begin)) {
      Checks("split_text").fail("a length is ", length, ", but the text has no such string");
    }
    strings.append(nb::bytes(text.c_str() + begin, length));
    begin += length;
  }
  return strings;
}

nb::object py_normal_rows(handle keys_in, std::int64_t width, std::uint64_t seed,
                          std::uint64_t table, float scale) {
  const char* op = "normal_rows";
  const Checks check(op);
  const auto keys = Array::ids({op, "keys"}, keys_in);
  check.id_type({"keys", keys});
  if (width < 0) check.fail("width is ", width, ", but must not be negative");
  Result result(keys, DType::kFloat32, {keys.view().size(), width});
  without_gil([&] {
    const Operand wide(host_backend(), keys, DType::kInt64);
    draw_normal_rows(wide.ids(), width, mix64(seed, table), scale, result.view().as<float>());
  });
  return result.finish();
}

}  // namespace

void bind_sharding(nb::module_& module) {
  module.def("route_rows", py_route_rows);
  module.def("gather_from_stack", py_gather_from_stack);
  define(module, "route_keys", py_route_keys);
  module.def("key_bits", py_key_bits);
  module.def("key_owners", py_key_owners);
  module.def("split_text", py_split_text);
  module.def("normal_rows", py_normal_rows);
}

}  // namespace hotrow::bindings
