#include "tables/vocabulary/core.h"

#include <list>

namespace hotrow::detail {

std::vector<std::int64_t> VocabularyCore::update(const KeySpan& batch, std::int64_t* rows) {
  KeyMap::Step step = keys.plan(batch, rows);
  const std::int64_t height = keys.rows() + step.added;
  const std::int64_t most_recycled = std::ssize(step.admitted) - step.added;

  std::vector<std::pair<std::shared_ptr<Follower>, std::size_t>> tables;
  for (const auto& [known, table] : followers_) {
    if (auto owner = known.lock(); owner && !step.admitted.empty())
      tables.emplace_back(owner, table);
  }
  std::ranges::sort(tables);    // All threads take the locks in one order
  std::list<Lock::Turn> turns;  // First, so that no reader waits while a table is being saved
  for (const auto& [owner, table] : tables) turns.emplace_back(owner->lock);
  std::list<Lock::Write> writes;
  writes.emplace_back(lock);
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (i == 0 || tables[i].first != tables[i - 1].first)
      writes.emplace_back(tables[i].first->lock);
  }

  const Writing whole;
  keys.reserve(step);
  for (const auto& [owner, table] : tables) owner->reserve(table, height, most_recycled);
  keys.take(step);
  for (const auto& [owner, table] : tables) owner->follow(table, keys, step.recycled);
  return std::move(step.recycled);
}

void VocabularyCore::add_follower(const std::shared_ptr<Follower>& owner, std::size_t table) {
  const Lock::Write held(owner->lock);
  const Writing whole;
  std::erase_if(followers_, [](const auto& each) { return each.first.expired(); });
  followers_.reserve(followers_.size() + 1);
  owner->reserve(table, keys.rows(), 0);
  owner->follow(table, keys, {});
  followers_.emplace_back(owner, table);
}

std::int64_t VocabularyCore::follower_count() const {
  const Lock::Turn held(lock);
  return std::ranges::count_if(followers_, [](const auto& each) { return !each.first.expired(); });
}

}  // namespace hotrow::detail
