#include "tables/disk/store.h"

#include <cmath>

#include "tables/options.h"

namespace hotrow::disk {
namespace {

/// So much of the caches' bookkeeping is not counted against the bound.
constexpr double kFreeBookkeeping = 16 << 20;
constexpr double kHugePageSlack = 2 << 20;
/// A prefetch lets other calls in after so many keys.
constexpr std::int64_t kKeysInAPrefetchStep = 8192;
constexpr std::int64_t kRowsInARead = 1 << 16;

CheckedOptimizer checked_optimizer(const Checks& check, const Optimizer& settings) {
  CheckedOptimizer optimizer(check, settings);
  if (optimizer.moves_idle_rows()) {
    check.fail("the rule is '", settings.rule, "', which moves every row at every step, but must ",
               "be one that moves only those of the batch, such as 'adam'");
  }
  return optimizer;
}

/// Checks all that it can before the folder is made.
Path folder_for(const Path& folder, std::optional<Commit>& fresh, std::int64_t memory) {
  const Checks check("DiskTables");
  if (memory < 1) check.fail("memory is ", memory, ", but must be a number of bytes above 0");
  const Path path = std::filesystem::absolute(folder);
  if (!fresh) return path;
  checked_optimizer(check, fresh->options.optimizer);
  fresh->options = checked_options(check, fresh->sizes, fresh->options);
  const FirstRows base_fits(path, *fresh);
  if (std::filesystem::create_directories(path)) File(path / "..", File::Mode::kFolder).sync();
  return path;
}

}  // namespace

std::vector<std::int64_t> groups_of(std::span<const TableSize> sizes) {
  std::map<std::int64_t, std::int64_t> numbers;
  std::vector<std::int64_t> groups;
  for (const TableSize& size : sizes) {
    groups.push_back(numbers.try_emplace(size.width, std::ssize(numbers)).first->second);
  }
  return groups;
}

Store::Store(const Path& folder, std::optional<Commit> fresh, std::int64_t memory)
    : path_(folder_for(folder, fresh, memory)),
      folder_(path_, File::Mode::kFolder),
      memory_(memory) {
  const Checks check("DiskTables");
  if (!folder_.try_lock()) {
    check.fail(path_.string(), " is locked: its tables are already open, in this process or ",
               "another, and only one may write them");
  }
  if (fresh) check_is_empty();
  now_ = fresh ? std::move(*fresh) : read_commit(path_);
  optimizer_ = checked_optimizer(check, now_.options.optimizer);
  now_.options = checked_options(check, now_.sizes, now_.options);
  check.step("the step", now_.step);
  first_rows_ = std::make_unique<FirstRows>(path_, now_);
  if (!fresh && std::ssize(now_.logs) != 1 + std::ranges::max(groups_of(now_.sizes))) {
    damaged(path_ / kCommitFile, "it lists ", now_.logs.size(),
            " logs, and not one for each width");
  }
  make_groups(now_.logs);
  if (fresh) {
    commit();
  } else {
    committed_ = encode(now_);
  }
}

void Store::check_is_empty() const {
  const Checks check("DiskTables");
  if (std::filesystem::exists(path_ / kCommitFile)) {
    check.fail(path_.string(), " already holds tables: use DiskTables.open, or another folder");
  }
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    // What a first commit that was cut short leaves, and a base, may stay.
    const std::string name = entry.path().filename().string();
    const bool is_log = name.starts_with("rows-") || name.starts_with("keys-");
    if (!is_log || !name.ends_with(".bin") || entry.file_size() == 0) continue;
    check.fail(path_.string(), " holds ", name, " without a commit: choose another folder");
  }
}

void Store::make_groups(std::span<const LogState> committed) {
  const std::vector<std::int64_t> numbers = groups_of(now_.sizes);
  std::vector<WidthGroup> groups;
  for (std::size_t table = 0; table < numbers.size(); ++table) {
    const auto [rows, width] = now_.sizes[table];
    if (numbers[table] == std::ssize(groups)) {
      const RowLayout layout{now_.options.dtype, width, optimizer_.moment_width(width),
                             now_.options.optimizer.halflife.has_value()};
      const LogState* state = committed.empty() ? nullptr : &committed[groups.size()];
      groups.push_back({.layout = layout, .log = std::make_unique<RowLog>(path_, layout, state)});
    }
    groups[numbers[table]].rows += rows;
  }
  for (const std::int64_t table : now_.options.features) ++groups[numbers[table]].features;
  groups_ = std::move(groups);
  std::vector<double> shares;
  shares.reserve(groups_.size());
  for (const WidthGroup& group : groups_) shares.push_back(static_cast<double>(group.features));
  share_memory(std::vector<double>(groups_.size()), shares);
}

double Store::memory_for(std::span<const double> rows) const {
  double bytes = 0;
  double bookkeeping = 0;
  for (std::size_t g = 0; g < rows.size(); ++g) {
    bytes += rows[g] * static_cast<double>(groups_[g].layout.bytes());
    const double own = rows[g] * RowCache::kBookkeeping;
    // A large array ends within a huge page, of which the rest is resident too.
    bookkeeping += own + std::min(own + (rows[g] * static_cast<double>(groups_[g].layout.bytes())),
                                  kHugePageSlack);
  }
  return bytes + std::max(bookkeeping - kFreeBookkeeping, 0.0);
}

// Each group gets its least, and more in proportion to its share, as far as it has rows.
void Store::share_memory(std::span<const double> least, std::span<const double> shares) {
  std::vector<double> rows(groups_.size());
  const auto fits = [&](double more) {
    for (std::size_t g = 0; g < rows.size(); ++g) {
      const auto most = static_cast<double>(std::min(groups_[g].rows, Place::kMost - 1));
      rows[g] = std::min(least[g] + std::floor(more * shares[g]), most);
    }
    return memory_for(rows) <= static_cast<double>(memory_);
  };
  double more = 0;
  for (int bit = 32; bit > -32; --bit)
    more += fits(more + std::ldexp(1, bit)) ? std::ldexp(1, bit) : 0;
  fits(more);

  // Memory that is never touched costs nothing, so the old caches can stay until all are made.
  std::vector<std::unique_ptr<RowCache>> caches;
  for (const WidthGroup& group : groups_) {
    RowLog* log = group.log.get();
    const auto load = [this, log](std::span<const Move> moves, const RowArrays& into,
                                  const Meanwhile& meanwhile) {
      first_rows_->load(log->read(moves, into, meanwhile), into);
    };
    const auto store = [log](std::span<const Move> moves, const RowArrays& from) {
      log->write(moves, from);
    };
    const auto capacity = static_cast<std::int64_t>(rows[caches.size()]);
    caches.push_back(std::make_unique<RowCache>(group.layout, capacity, load, store));
  }
  ++version_;
  for (std::size_t g = 0; g < caches.size(); ++g) groups_[g].cache = std::move(caches[g]);
}

DiskStats Store::stats() const {
  DiskStats all = stats_;
  all.bytes_read += first_rows_->bytes_read();
  for (const WidthGroup& group : groups_) {
    all.bytes_read += group.log->bytes_read();
    all.bytes_written += group.log->bytes_written();
    all.stored_rows += group.log->state().rows;
  }
  return all;
}

void Store::set_optimizer(const Checks& check, const Optimizer& settings) {
  CheckedOptimizer changed = checked_optimizer(check, settings);
  const Optimizer& old = now_.options.optimizer;
  const bool keeps_state = settings.rule == old.rule &&
                           settings.halflife.has_value() == old.halflife.has_value() &&
                           settings.initial_accumulator_value == old.initial_accumulator_value;
  if (!keeps_state && now_.step > 0) {
    check.fail(path_.string(), " was trained by the rule '", old.rule, "', ",
               old.halflife ? "with" : "without", " a halflife and from moments of ",
               old.initial_accumulator_value, ", and its rows' state fits no other");
  }
  now_.options.optimizer = settings;
  optimizer_ = std::move(changed);
  if (keeps_state) return;
  abandon();
  make_groups({});
  is_abandoned_ = false;
}

void Store::admit(const Checks& check, KeyedBatch& batch, const Visit& visit) {
  ++version_;
  const bool is_guessed = !batch.slots.empty();
  batch.slots.resize(groups_.size());
  std::vector<Misses> misses;
  std::vector<double> needed;
  bool fits = true;
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    batch.slots[g].resize(batch.keys[g].size(), -1);
    misses.push_back(groups_[g].cache->find(batch.keys[g], batch.slots[g], visit, is_guessed));
    needed.push_back(static_cast<double>(misses[g].rows_needed()));
    fits &= misses[g].rows_needed() <= groups_[g].cache->capacity();
  }
  if (!fits) {
    if (const double bytes = memory_for(needed); bytes > static_cast<double>(memory_)) {
      check.fail("the batch needs memory=", static_cast<std::int64_t>(bytes),
                 " for its rows and their state, but memory is ", memory_);
    }
    // One width has too small a share.
    flush();
    std::vector<double> shares = needed;
    for (double& share : shares) share += 1;
    share_memory(needed, shares);
    batch.slots.clear();
    return admit(check, batch, visit);
  }
  for (std::size_t g = 0; g < groups_.size(); ++g) {
    if (!groups_[g].cache->admit(misses[g], batch.slots[g], visit)) {
      check.fail("the cache has no room for the batch");
    }
    stats_.hits += visit.counts ? misses[g].hits : 0;
    stats_.misses += std::ssize(misses[g].keys);
  }
}

std::int64_t Store::admit_some(KeyedBatch& batch, std::int64_t done, std::uint32_t first_pinned) {
  ++version_;
  std::int64_t first = done;
  for (std::size_t g = 0; g < batch.keys.size(); first -= std::ssize(batch.keys[g++])) {
    const std::int64_t count = std::min(std::ssize(batch.keys[g]) - first, kKeysInAPrefetchStep);
    if (count <= 0) continue;
    batch.slots.resize(groups_.size());
    batch.slots[g].resize(batch.keys[g].size(), -1);
    const auto slots = std::span(batch.slots[g]).subspan(first, count);
    const Visit visit{batch.number, first_pinned, false, true};
    RowCache& cache = *groups_[g].cache;
    const Misses misses =
        cache.find(Keys(batch.keys[g]).subspan(first, count), slots, visit, false);
    if (!cache.admit(misses, slots, visit)) return -1;
    stats_.prefetched += std::ssize(misses.keys);
    return done + count;
  }
  return -1;
}

void Store::read(WidthGroup& group, Key first_key, Ids ids, std::byte* out) {
  const RowLayout layout{group.layout.dtype, group.layout.width};
  std::vector<Key> some;
  std::vector<std::int64_t> slots;
  std::vector<Move> moves;
  for (std::int64_t first = 0; first < std::ssize(ids); first += kRowsInARead) {
    some.resize(std::min(kRowsInARead, std::ssize(ids) - first));
    slots.resize(some.size());
    for (std::int64_t i = 0; i < std::ssize(some); ++i) some[i] = first_key + ids[first + i];
    const RowArrays into(layout, out + (first * layout.weight_bytes()));
    group.cache->peek(some, slots.data());
    moves.clear();
    for (std::int64_t i = 0; i < std::ssize(some); ++i) {
      if (slots[i] < 0) {
        moves.push_back({some[i], i});
      } else {
        into.unpack(group.cache->arrays().weights(slots[i]), i);
      }
    }
    first_rows_->load(group.log->read(moves, into), into);
  }
}

void Store::flush() {
  for (WidthGroup& group : groups_) group.cache->flush();
}

void Store::commit() {
  flush();
  // After a sync has failed, the system may drop the pages, and the next would seem to succeed.
  abandon();
  now_.logs.clear();
  for (WidthGroup& group : groups_) now_.logs.push_back(group.log->sync());
  is_abandoned_ = false;
  std::vector<std::byte> bytes = encode(now_);
  if (bytes == committed_) return;
  const File draft(path_ / kDraftFile, File::Mode::kCreate);
  std::error_code none;
  if (const auto earlier = std::filesystem::status(path_ / kCommitFile, none); !none) {
    std::filesystem::permissions(draft.path(), earlier.permissions(), none);
  }
  draft.write(0, bytes);
  draft.sync();
  if (committed_.empty()) folder_.sync();  // The logs' names come first
  std::filesystem::rename(draft.path(), path_ / kCommitFile);
  abandon();
  folder_.sync();
  for (WidthGroup& group : groups_) group.log->release();
  is_abandoned_ = false;
  stats_.bytes_written += std::ssize(bytes);
  committed_ = std::move(bytes);
}

}  // namespace hotrow::disk
