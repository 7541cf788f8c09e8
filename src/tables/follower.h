// How a table follows a vocabulary: the one protocol by which rows are added and recycled.
#pragma once

#include "backend/arguments.h"
#include "runtime/lock.h"
#include "tables/vocabulary/key_map.h"

namespace hotrow::detail {

/// Owns tables with a row for each of a vocabulary's. A step of the vocabulary first has all its
/// followers `reserve`, and changes nothing until they have. It holds their locks throughout.
class Follower {
 public:
  Follower() = default;
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  virtual ~Follower() = default;

  /// Takes all the memory that `follow` will need. May throw, and changes nothing that can be seen.
  virtual void reserve(std::size_t table, std::int64_t rows, std::int64_t most_recycled) = 0;
  /// Starts the rows that are new, and those that went to other keys. It allocates nothing.
  virtual void follow(std::size_t table, const KeyMap& keys, Ids recycled) = 0;

  mutable Lock lock;
};

}  // namespace hotrow::detail
