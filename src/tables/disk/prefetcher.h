// The batches that were announced, and the thread that loads their rows.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "tables/disk/row_cache.h"

namespace hotrow::disk {

/// A batch's rows, width by width.
struct KeyedBatch {
  std::vector<std::vector<Key>> keys;
  /// Empty, or where the keys were last found.
  std::vector<std::vector<std::int64_t>> slots = {};
  std::uint32_t number = 0;
};

/// Numbers the batches, and says which are pinned: the last that was read, and those that are to
/// come. A pin is only a batch's number, so nothing leaks if that batch never does.
class Prefetcher {
 public:
  /// Loads some more of a batch, from its key number `done`. Returns how many are then done, or -1
  /// at the end. It is called on another thread.
  using Work = std::function<std::int64_t(KeyedBatch& batch, std::int64_t done)>;

  /// Keeps the thread from its work, until a moment after this ends. A caller who comes straight
  /// back would only wait for that one thread, and loads the rows sooner with all of its own.
  class Pause {
   public:
    explicit Pause(Prefetcher& prefetcher);
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    Prefetcher& prefetcher_;
  };

  explicit Prefetcher(Work work) : work_(std::move(work)) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() { stop(); }

  void announce(KeyedBatch batch);
  /// The announced batch with these keys, or else `batch`, under a new number. It is no longer
  /// prefetched, and nor are those before it. The caller must keep `Work` from running meanwhile.
  KeyedBatch start(KeyedBatch batch);
  std::uint32_t next_number();
  [[nodiscard]] std::uint32_t first_pinned() const;
  /// For good. It waits for the thread.
  void stop();

 private:
  void run();
  void wait_out_pauses(std::unique_lock<std::mutex>& held);

  Work work_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<KeyedBatch>> announced_;
  std::uint32_t number_ = 0;
  std::uint32_t last_started_ = 0;
  int pauses_ = 0;
  std::chrono::steady_clock::time_point paused_until_;
  bool is_stopped_ = false;
  std::thread thread_;
};

}  // namespace hotrow::disk
