#include "ops/stale_rows.h"

#include "runtime/lock.h"

namespace hotrow {

/// Catching up writes, though its caller only reads.
struct StaleRows::Held : Writing {
  explicit Held(StaleRows& rows) : lock(rows.mutex_) {}

  std::scoped_lock<std::mutex> lock;
};

void StaleRows::reserve(std::int64_t rows) {
  const Held held(*this);
  const auto room = static_cast<std::int64_t>(stamps_.capacity());
  if (rows > room) stamps_.reserve(std::max(rows, room + (room / 4)));
}

void StaleRows::follow(const MovingRows& arrays, std::int64_t rows) {
  const Held held(*this);
  stamps_.resize(rows, static_cast<std::uint16_t>(history_.now()));
  const std::uint64_t seed = arrays_.seed;
  arrays_ = arrays;
  arrays_.seed = seed;
}

void StaleRows::catch_up(Ids ids) {
  const Held held(*this);
  const auto now = static_cast<std::uint16_t>(history_.now());
  if (now == 0) return;
  constexpr std::size_t kAhead = 48;
  const Scratch<std::int64_t> rows(std::ssize(ids));
  const Scratch<std::uint16_t> stamps(std::ssize(ids));
  // A row that repeats is current the second time, so each has one owner.
  std::int64_t count = 0;
  for (const std::int64_t id : ids.first(std::min(kAhead, ids.size())))
    __builtin_prefetch(&stamps_[id]);
  for (std::size_t i = 0; i < ids.size(); ++i) {
    __builtin_prefetch(&stamps_[ids[std::min(i + kAhead, ids.size() - 1)]]);
    const std::uint16_t stamp = std::exchange(stamps_[ids[i]], now);
    rows[count] = ids[i];
    stamps[count] = stamp;
    count += stamp != now ? 1 : 0;
  }
  catch_up_on_host(arrays_, history_.gaps(), rows.data(), stamps.data(), count);
}

void StaleRows::catch_up_all() {
  const Held held(*this);
  clear_history();
}

void StaleRows::clear_history() {
  if (history_.now() == 0) return;
  catch_up_on_host(arrays_, history_.gaps(), nullptr, stamps_.data(), std::ssize(stamps_));
  std::ranges::fill(stamps_, 0);
  history_.clear();
}

void StaleRows::restart(Ids ids) {
  const Held held(*this);
  for (const std::int64_t id : ids) stamps_[id] = static_cast<std::uint16_t>(history_.now());
}

void StaleRows::reserve_step() {
  const Held held(*this);
  history_.reserve_step();
}

void StaleRows::count_step(const IdleStep& idle, std::uint64_t seed, Ids updated,
                           std::int64_t skip) {
  const Held held(*this);
  history_.add(idle);
  arrays_.seed = catch_up_seed(seed);
  const auto now = static_cast<std::uint16_t>(history_.now());
  for (const std::int64_t id : updated) {
    if (id != skip) stamps_[id] = now;
  }
  const std::int64_t most_steps = std::min<std::int64_t>(std::ssize(stamps_) / 64, UINT16_MAX);
  if (now >= most_steps || history_.must_clear()) clear_history();
}

}  // namespace hotrow
