// Each call that changes a vocabulary or tables, with each of its allocations failing in turn.
// It is a program of its own, since it replaces the allocator.
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <functional>
#include <random>

#include "hotrow/hotrow.h"
#include "runtime/memory.h"

namespace {

/// How many more allocations succeed. Once none does, all fail until this is set again.
std::atomic<std::int64_t> allowed = INT64_MAX;

bool is_allowed() { return allowed.fetch_sub(1) > 0; }

}  // namespace

// NOLINTBEGIN: these replace the library's own, under its names
void* operator new(std::size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  const auto unit = static_cast<std::size_t>(alignment);
  return is_allowed() ? std::aligned_alloc(unit, (bytes / unit + 1) * unit) : nullptr;
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  if (void* memory = operator new(bytes, alignment, std::nothrow)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  return operator new(bytes, std::align_val_t{16});
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

extern "C" {
decltype(mmap) __real_mmap;
decltype(mprotect) __real_mprotect;
void* __wrap_mmap(void* at, std::size_t bytes, int access, int flags, int file, off_t offset) {
  return is_allowed() ? __real_mmap(at, bytes, access, flags, file, offset) : MAP_FAILED;
}
int __wrap_mprotect(void* at, std::size_t bytes, int access) {
  return is_allowed() ? __real_mprotect(at, bytes, access) : -1;
}
}
// NOLINTEND

namespace hotrow {
namespace {

using List = std::vector<std::int64_t>;

struct Scene {
  const char* rule;
  VocabularyOptions options;
  bool has_strings;
  std::int64_t keys;  // In a batch
  std::int64_t width;
  int threads;
};

/// A vocabulary, and three tables of two owners that follow it. The fourth is free.
class World {
 public:
  explicit World(const Scene& scene)
      : scene_(scene),
        words_(scene.options),
        first_({{0, scene.width}, {0, 3}}, {.optimizer = {.rule = scene.rule, .halflife = 5}}),
        second_({{0, 2}, {9, 2}}) {
    first_.follow(0, words_);
    first_.follow(1, words_);
  }

  /// The next call, whose arguments are ready.
  std::function<void()> call(int number) {
    std::mt19937_64 random(number);
    keys_.clear();
    texts_.clear();
    for (std::int64_t i = 0; i < scene_.keys; ++i) {
      keys_.push_back(static_cast<std::int64_t>(random() % (scene_.keys * (1 + number) / 2)));
      if (scene_.has_strings)
        texts_.push_back("a key too long to be held in place: " + std::to_string(keys_.back()));
    }
    views_.assign(texts_.begin(), texts_.end());
    rows_.resize(2 * scene_.keys);
    for (std::int64_t& row : rows_) row = static_cast<std::int64_t>(random() % words_.rows());
    grad_.assign(scene_.keys * (scene_.width + 3), 0.25F * static_cast<float>(number));
    if (number == 1) return [this] { second_.follow(0, words_); };
    if (number == 3) return [this] { second_.grow(1, 50'000); };
    if (number == 6) return [this] { first_.set_lr(0.5); };
    if (number == 7) return [this] { first_.reset_rows(0, {rows_.data(), {20}}); };
    if (number % 3 == 2) {
      return [this] {
        first_.update({}, {grad_.data(), {scene_.keys, scene_.width + 3}},
                      {{rows_.data(), {2 * scene_.keys, 1}}});
      };
    }
    held_ = first_.weights(0).owner;  // Growth must then leave the old memory
    return [this] {
      const View out(rows_.data(), {scene_.keys});
      scene_.has_strings ? words_.update(views_, out) : words_.update(keys_, out);
    };
  }

  /// As `seen` does. The last bits of AdamW's rows depend on when they catch up.
  void catch_up() const {
    for (const int table : {0, 1}) static_cast<void>(first_.weights(table));
  }

  /// All that can be seen. Loading the vocabulary's state checks it.
  [[nodiscard]] std::string seen() const {
    std::string all = std::to_string(first_.step()) + std::to_string(first_.lr());
    const auto add = [&](const ConstView& view) {
      all.append(reinterpret_cast<const char*>(view.data()), view.size() * size_of(view.dtype()));
    };
    const VocabularyState state = Vocabulary(scene_.options, words_.state()).state();
    all += std::to_string(state.step);
    for (const std::string& key : state.strings) all += key;
    for (const List* list : {&state.keys, &state.last_steps, &state.waiting_keys}) add(*list);
    add(state.counts);
    add(state.waiting_counts);
    for (const Tables* tables : {&first_, &second_}) {
      for (const auto part : {&Tables::weights, &Tables::moments, &Tables::counter}) {
        for (const int table : {0, 1}) add((tables->*part)(table).view);
      }
    }
    return all;
  }

 private:
  Scene scene_;
  Vocabulary words_;
  Tables first_;
  Tables second_;
  std::shared_ptr<void> held_;
  List keys_;
  List rows_;
  std::vector<std::string> texts_;
  std::vector<std::string_view> views_;
  std::vector<float> grad_;
};

bool fails_after(std::int64_t allocations, const std::function<void()>& call) {
  Buffer::drain_pool();
  allowed = allocations;
  bool has_failed = false;
  try {
    call();
  } catch (const std::bad_alloc&) {
    has_failed = true;
  }
  allowed = INT64_MAX;
  return has_failed;
}

TEST(FailedAllocation, ChangesNothing) {
  const std::vector<Scene> scenes{
      {"adam", {}, false, 40, 4, 1},
      {"adamw", {.min_count = 2, .max_rows = 150, .halflife = 3}, false, 300, 4, 1},
      {"adagrad", {.max_rows = 30}, true, 50, 4, 1},
      {"rowwise_adagrad", {.min_count = 1.5, .max_rows = 4000}, false, 9000, 140, 3}};
  for (const Scene& scene : scenes) {
    set_num_threads(scene.threads);
    World twin(scene);
    std::int64_t failures = 0;
    for (int number = 0; number < 12; ++number) {
      const std::string before = twin.seen();
      twin.call(number)();
      const std::string after = twin.seen();
      // From the start each time, since a failed call may keep memory that it took.
      for (int allocations = 0;; ++allocations, ++failures) {
        SCOPED_TRACE(testing::Message()
                     << scene.rule << ", call " << number << ", allocation " << allocations);
        World world(scene);
        for (int earlier = 0; earlier < number; ++earlier) {
          world.call(earlier)();
          world.catch_up();
        }
        const bool has_failed = fails_after(allocations, world.call(number));
        if (has_failed) {
          ASSERT_TRUE(world.seen() == before);
          world.call(number)();
        }
        ASSERT_TRUE(world.seen() == after);
        if (!has_failed) break;
      }
    }
    EXPECT_GT(failures, 100);
  }
}

}  // namespace
}  // namespace hotrow

int main(int count, char** arguments) {
  testing::InitGoogleTest(&count, arguments);
  return RUN_ALL_TESTS();
}
