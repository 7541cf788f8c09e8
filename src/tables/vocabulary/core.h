// The inside of a `Vocabulary`: its keys, its lock, and the tables that follow it.
#pragma once

#include <memory>

#include "tables/follower.h"

namespace hotrow::detail {

/// What copies of a `Vocabulary` share: its keys, its lock and its followers.
class VocabularyCore {
 public:
  explicit VocabularyCore(KeyMap map) : keys(std::move(map)) {}

  /// One step, with all the tables that follow. Whatever it throws, nothing has changed. The
  /// caller holds the turn.
  std::vector<std::int64_t> update(const KeySpan& batch, std::int64_t* rows);

  /// The table follows for as long as its owner lives. The caller holds the turn.
  void add_follower(const std::shared_ptr<Follower>& owner, std::size_t table);
  [[nodiscard]] std::int64_t follower_count() const;

  KeyMap keys;
  bool frozen = false;
  mutable Lock lock;

 private:
  std::vector<std::pair<std::weak_ptr<Follower>, std::size_t>> followers_;
};

}  // namespace hotrow::detail
