#include "sharding/routes.h"

#include <numeric>

namespace hotrow {

KeyRoute route_keys(const KeyBatch& keys, std::int64_t ranks, std::int64_t* places) {
  std::vector<std::int64_t> all(keys.size);
  std::iota(all.begin(), all.end(), 0);
  const std::vector<Newcomer> distinct = list_newcomers(keys, all, places);
  const std::vector<std::int64_t> blank(distinct.size());
  KeyRoute route{{blank, blank, std::vector<std::int64_t>(ranks)}, blank};
  std::vector<std::int64_t> moved;  // First to which owner, and then to which place
  moved.reserve(distinct.size());
  for (const Newcomer& each : distinct) {
    ++route.sizes[moved.emplace_back(owner_of_key(keys.keys[each.position], ranks))];
  }
  std::vector<std::int64_t> next(ranks);
  std::exclusive_scan(route.sizes.begin(), route.sizes.end(), next.begin(), std::int64_t{0});
  for (std::size_t i = 0; i < distinct.size(); ++i) {
    const std::int64_t place = moved[i] = next[moved[i]]++;
    route.positions[place] = distinct[i].position;
    route.names[place] = static_cast<std::int64_t>(keys.keys[distinct[i].position]);
    route.counts[place] = static_cast<std::int64_t>(distinct[i].count);
  }
  for (std::int64_t i = 0; i < keys.size; ++i) places[i] = moved[places[i]];
  return route;
}

}  // namespace hotrow
