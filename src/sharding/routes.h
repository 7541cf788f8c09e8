// Which rank owns a key, and what a batch must ask of each rank.
#pragma once

#include <vector>

#include "common/hash.h"
#include "tables/vocabulary/key_batch.h"

namespace hotrow {

/// Part of the checkpoints' format. A string's key is its XXH64.
inline std::int64_t owner_of_key(std::uint64_t key, std::int64_t ranks) {
  return static_cast<std::int64_t>(mix64(key, 3) % static_cast<std::uint64_t>(ranks));
}

/// Distinct ids or keys, owner by owner.
struct Route {
  std::vector<std::int64_t> names;   ///< What its owner knows each by: a row, or the key
  std::vector<std::int64_t> counts;  ///< How often it occurs
  std::vector<std::int64_t> sizes;   ///< How many each rank owns
};

struct KeyRoute : Route {
  std::vector<std::int64_t> positions;  ///< Where each first occurs in the batch
};

/// `places` receives each key's place in the route.
KeyRoute route_keys(const KeyBatch& keys, std::int64_t ranks, std::int64_t* places);

}  // namespace hotrow
