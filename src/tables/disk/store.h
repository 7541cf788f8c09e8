// An open folder: its logs, the caches above them, and its commits.
#pragma once

#include "tables/disk/first_rows.h"
#include "tables/disk/prefetcher.h"

namespace hotrow::disk {

/// The tables of one width. They share a cache and a log, so memory goes to whichever is the
/// hotter.
struct WidthGroup {
  RowLayout layout;
  std::int64_t rows = 0;
  std::int64_t features = 0;
  std::unique_ptr<RowLog> log = nullptr;
  std::unique_ptr<RowCache> cache = nullptr;
};

/// The group of each table: its width's number, in the order of the first tables.
std::vector<std::int64_t> groups_of(std::span<const TableSize> sizes);

/// Keeps one live copy of each row: in a cache, or else in a log, or else in `FirstRows`. It is not
/// for several threads at once.
class Store {
 public:
  /// With `fresh` it makes the folder. Else it opens it.
  Store(const Path& folder, std::optional<Commit> fresh, std::int64_t memory);

  [[nodiscard]] Commit& now() { return now_; }
  [[nodiscard]] const CheckedOptimizer& optimizer() const { return optimizer_; }
  [[nodiscard]] const FirstRows& first_rows() const { return *first_rows_; }
  [[nodiscard]] std::span<WidthGroup> groups() { return groups_; }
  [[nodiscard]] DiskStats stats() const;

  /// Another rule, or other settings. What a row's state is can change only before the first step.
  void set_optimizer(const Checks& check, const Optimizer& settings);

  /// Brings all rows of the batch into the caches, and sets its slots.
  void admit(const Checks& check, KeyedBatch& batch, const Visit& visit);
  /// While this stays the same, every row stays in its slot.
  [[nodiscard]] std::uint64_t version() const { return version_; }
  /// A step of a prefetch, as `Prefetcher::Work`.
  std::int64_t admit_some(KeyedBatch& batch, std::int64_t done, std::uint32_t first_pinned);
  /// Copies weights from the table that starts at `first_key`, and leaves the cache as it is.
  void read(WidthGroup& group, Key first_key, Ids ids, std::byte* out);

  void flush();
  void commit();
  /// After a fault that left it unknown what was written. Every later call is refused.
  void abandon() { is_abandoned_ = true; }
  [[nodiscard]] bool is_abandoned() const { return is_abandoned_; }

 private:
  void check_is_empty() const;
  void make_groups(std::span<const LogState> committed);
  [[nodiscard]] double memory_for(std::span<const double> rows) const;
  void share_memory(std::span<const double> least, std::span<const double> shares);

  Path path_;
  File folder_;
  std::int64_t memory_;
  Commit now_;
  std::vector<std::byte> committed_;
  CheckedOptimizer optimizer_{Checks("DiskTables"), {}};
  std::unique_ptr<FirstRows> first_rows_;
  std::vector<WidthGroup> groups_;
  DiskStats stats_;
  std::uint64_t version_ = 0;
  bool is_abandoned_ = false;
};

}  // namespace hotrow::disk
