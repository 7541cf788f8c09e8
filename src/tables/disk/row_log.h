// The rows on disk: a log of records of one size.
#pragma once

#include <optional>

#include "tables/disk/file.h"
#include "tables/disk/rows.h"

namespace hotrow::disk {

/// How much of a log belongs to a commit.
struct LogState {
  std::int64_t segments = 0;
  std::int64_t head = -1;       ///< The segment that is being filled
  std::int64_t head_count = 0;  ///< Its records
  std::uint64_t serial = 0;     ///< The head's. Each segment that is started takes the next
  std::int64_t rows = 0;
  std::uint64_t digest = 0;  ///< Of which row is in which record

  bool operator==(const LogState&) const = default;
};

/// Holds the rows of one width that were ever updated. docs/formats.md describes its two files.
///
/// A record is never overwritten while the last commit needs it, so a crash loses only what came
/// after. The file is cut into segments, and one is filled again when no row needs it. When over
/// half of the records are dead, each write also moves a live one out of a sparse segment.
class RowLog {
 public:
  /// Opens the log as of `committed`, and drops what was written after. Without that, makes one.
  RowLog(const Path& folder, const RowLayout& layout, const LogState* committed);

  [[nodiscard]] const LogState& state() const { return state_; }

  /// Reads those of the rows that it holds, and returns the rest. `meanwhile` may write others.
  std::vector<Move> read(std::span<const Move> moves, const RowArrays& into,
                         const Meanwhile& meanwhile = {});
  /// If it fails, each row has its earlier record or its new one.
  void write(std::span<const Move> moves, const RowArrays& from);

  /// Makes all records durable, and returns what a commit must store.
  LogState sync();
  /// After that commit: frees the records that only the one before needed.
  void release();

  template <class Visit>
  void for_each_key(const Visit& visit) const {
    places_.for_each([&](const Place& place) { visit(Key{place.key}); });
  }

  [[nodiscard]] std::int64_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] std::int64_t bytes_written() const { return bytes_written_; }

 private:
  /// What the file of keys holds for each record. It is aligned, so a power cut cannot tear it.
  struct Entry {
    Key key;
    std::uint64_t serial;
  };
  struct Segment {
    std::int32_t live = 0;
    bool is_committed = false;  ///< The last commit needs it
  };

  void recover(const LogState& committed);
  void read_entries(std::int64_t segment, std::vector<Entry>& entries) const;
  static bool is_in(const LogState& commit, const Entry& entry, std::int64_t at);
  [[nodiscard]] std::uint32_t checksum(Key key, const std::byte* record) const;
  void append(Keys keys, const std::byte* records);
  void start_segment();
  void put(Key key, std::int64_t record);
  void free_if_unused(std::int64_t segment);
  void clean();

  std::int64_t row_bytes_;
  std::int64_t record_bytes_;
  std::int64_t segment_records_;
  File records_;
  File keys_;
  LogState state_;
  Places places_;
  std::vector<Segment> segments_;
  std::vector<std::int64_t> free_;  // The lowest is last. It always has room for all segments
  // During a read, so many at the end of `free_` were freed since it began, and it may need them.
  std::optional<std::size_t> just_freed_;
  std::int64_t live_segments_ = 0;
  std::int64_t next_to_clean_ = 0;
  std::int64_t moves_allowed_ = 0;
  std::int64_t bytes_read_ = 0;
  std::int64_t bytes_written_ = 0;
};

}  // namespace hotrow::disk
