// Which rank owns an id or a key, and what a batch must ask of each rank.
#pragma once

#include <vector>

#include "common/hash.h"
#include "vocabulary/key_batch.h"

namespace hotrow {

/// Part of the checkpoints' format. A string's key is its XXH64.
inline std::int64_t owner_of_key(std::uint64_t key, std::int64_t ranks) {
  return static_cast<std::int64_t>(mix64(key, 3) % static_cast<std::uint64_t>(ranks));
}

/// The distinct ids of one table, owner by owner.
struct Route {
  std::vector<std::int64_t> positions;  ///< Where each first occurs in the batch
  std::vector<std::int64_t> names;      ///< What its owner knows it by: a local row, or the key
  std::vector<std::int64_t> counts;     ///< How often it occurs
  std::vector<std::int64_t> sizes;      ///< How many each rank owns
};

/// Row `id` is row `id / ranks` of rank `id % ranks`. Feature `f` reads table `features[f]` with
/// the checked ids from `bounds[f]` to `bounds[f + 1]`. `places` receives each id's place in its
/// table's route.
std::vector<Route> route_rows(const KeyBatch& ids, Ids features, Ids bounds, std::int64_t tables,
                              std::int64_t ranks, std::int64_t* places);

Route route_keys(const KeyBatch& keys, std::int64_t ranks, std::int64_t* places);

}  // namespace hotrow
