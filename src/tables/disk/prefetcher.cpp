#include "tables/disk/prefetcher.h"

namespace hotrow::disk {
namespace {

/// A batch that has not come within so many numbers never will.
constexpr std::uint32_t kLongestWait = 32;
/// Of those that wait, beyond the last two.
constexpr std::size_t kMostWaitingKeys = 1 << 19;
constexpr std::chrono::microseconds kMoment(200);

}  // namespace

Prefetcher::Pause::Pause(Prefetcher& prefetcher) : prefetcher_(prefetcher) {
  const std::scoped_lock held(prefetcher_.mutex_);
  ++prefetcher_.pauses_;
}

Prefetcher::Pause::~Pause() {
  const std::scoped_lock held(prefetcher_.mutex_);
  --prefetcher_.pauses_;
  prefetcher_.paused_until_ = std::chrono::steady_clock::now() + kMoment;
  if (!prefetcher_.announced_.empty()) prefetcher_.changed_.notify_one();
}

void Prefetcher::wait_out_pauses(std::unique_lock<std::mutex>& held) {
  while (!is_stopped_ && (pauses_ > 0 || std::chrono::steady_clock::now() < paused_until_)) {
    if (pauses_ > 0) {
      changed_.wait(held);
    } else {
      changed_.wait_until(held, std::chrono::steady_clock::time_point(paused_until_));
    }
  }
}

std::uint32_t Prefetcher::next_number() {
  const std::scoped_lock held(mutex_);
  while (!announced_.empty() && number_ - announced_.front()->number > kLongestWait) {
    announced_.pop_front();
  }
  return ++number_;
}

void Prefetcher::announce(KeyedBatch batch) {
  batch.number = next_number();
  const std::scoped_lock held(mutex_);
  if (is_stopped_) return;
  if (!thread_.joinable()) thread_ = std::thread(&Prefetcher::run, this);
  announced_.push_back(std::make_shared<KeyedBatch>(std::move(batch)));
  std::size_t keys = 0;
  for (std::int64_t at = std::ssize(announced_) - 3; at >= 0; --at) {
    for (const auto& own : announced_[at]->keys) keys += own.size();
    if (keys > kMostWaitingKeys) announced_.erase(announced_.begin() + at);
  }
  changed_.notify_one();
}

KeyedBatch Prefetcher::start(KeyedBatch batch) {
  batch.number = next_number();
  const std::scoped_lock held(mutex_);
  const auto found =
      std::ranges::find_if(announced_, [&](const auto& each) { return each->keys == batch.keys; });
  if (found != announced_.end()) {
    batch.slots = std::exchange((*found)->slots, {});
    (*found)->keys.clear();
    announced_.erase(announced_.begin(), std::next(found));
  }
  last_started_ = batch.number;
  return batch;
}

std::uint32_t Prefetcher::first_pinned() const {
  const std::scoped_lock held(mutex_);
  std::uint32_t age = std::min(number_ - last_started_, kLongestWait);
  if (!announced_.empty()) age = std::max(age, number_ - announced_.front()->number);
  return number_ - age;
}

void Prefetcher::stop() {
  std::unique_lock held(mutex_);
  is_stopped_ = true;
  changed_.notify_one();
  std::thread thread = std::move(thread_);
  held.unlock();
  if (thread.joinable()) thread.join();
}

void Prefetcher::run() {
  const ThreadLimit alone(1);
  std::unique_lock held(mutex_);
  for (std::uint32_t last = 0; !is_stopped_;) {
    const auto next = std::ranges::find_if(announced_, [&](const auto& each) {
      return last == 0 || static_cast<std::int32_t>(each->number - last) > 0;
    });
    if (next == announced_.end()) {
      changed_.wait(held);
      continue;
    }
    const std::shared_ptr<KeyedBatch> batch = *next;  // NOLINT(*-copy-initialization): it may go
    last = batch->number;
    for (std::int64_t done = 0; done >= 0;) {
      wait_out_pauses(held);
      if (is_stopped_ || std::ranges::find(announced_, batch) == announced_.end()) break;
      held.unlock();
      try {
        done = work_(*batch, done);
      } catch (const std::exception&) {
        done = -1;  // The call that needs these rows will meet the same fault, and can raise it
      }
      held.lock();
    }
  }
}

}  // namespace hotrow::disk
