#include "sharding/routes.h"

#include <numeric>

#include "runtime/parallel.h"

namespace hotrow {
namespace {

struct Address {
  std::int64_t owner;
  std::int64_t name;
};

void append_range(std::vector<std::int64_t>& positions, std::int64_t begin, std::int64_t end) {
  positions.resize(positions.size() + (end - begin));
  std::iota(positions.end() - (end - begin), positions.end(), begin);
}

// Hashing, as 64-bit keys and strings are too wide for the radix sort that groups rows.
template <class Locate>
Route route(const KeyBatch& batch, Ids positions, std::int64_t ranks, std::int64_t* places,
            const Locate& locate) {
  const std::vector<Newcomer> distinct = list_newcomers(batch, positions, places);
  const std::vector<std::int64_t> blank(distinct.size());
  Route found{blank, blank, blank, std::vector<std::int64_t>(ranks)};
  std::vector<Address> addresses;
  addresses.reserve(distinct.size());
  for (const Newcomer& each : distinct) {
    ++found.sizes[addresses.emplace_back(locate(batch.keys[each.position])).owner];
  }
  std::vector<std::int64_t> next(ranks);
  std::exclusive_scan(found.sizes.begin(), found.sizes.end(), next.begin(), std::int64_t{0});
  std::vector<std::int64_t> moved(distinct.size());
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    const std::int64_t place = moved[i] = next[addresses[i].owner]++;
    found.positions[place] = distinct[i].position;
    found.names[place] = addresses[i].name;
    found.counts[place] = static_cast<std::int64_t>(distinct[i].count);
  }
  for (const std::int64_t i : positions) places[i] = moved[places[i]];
  return found;
}

}  // namespace

std::vector<Route> route_rows(const KeyBatch& ids, Ids features, Ids bounds, std::int64_t tables,
                              std::int64_t ranks, std::int64_t* places) {
  std::vector<Route> routes(tables);
  parallel_tasks(tables, worker_count(ids.size, kKeysForAThread), [&](std::int64_t table, int) {
    std::vector<std::int64_t> positions;
    for (std::size_t f = 0; f < features.size(); ++f) {
      if (features[f] == table) append_range(positions, bounds[f], bounds[f + 1]);
    }
    routes[table] = route(ids, positions, ranks, places, [=](std::uint64_t key) {
      const auto id = static_cast<std::int64_t>(key);
      return Address{id % ranks, id / ranks};
    });
  });
  return routes;
}

Route route_keys(const KeyBatch& keys, std::int64_t ranks, std::int64_t* places) {
  std::vector<std::int64_t> positions;
  append_range(positions, 0, keys.size);
  return route(keys, positions, ranks, places, [=](std::uint64_t key) {
    return Address{owner_of_key(key, ranks), static_cast<std::int64_t>(key)};
  });
}

}  // namespace hotrow
