#include "tables/disk/row_log.h"

#include <cstring>

namespace hotrow::disk {
namespace {

constexpr std::int64_t kSegmentBytes = 1 << 17;
constexpr std::int64_t kBytesInAWrite = 1 << 21;
constexpr std::int64_t kEntryBytes = 16;
constexpr std::size_t kRowsAhead = 8;

Path log_file(const Path& folder, const char* kind, const RowLayout& layout) {
  return folder / std::string(kind).append("-").append(std::to_string(layout.width)).append(".bin");
}

File::Mode mode_for(const LogState* committed) {
  return committed != nullptr ? File::Mode::kUpdate : File::Mode::kCreate;
}

}  // namespace

RowLog::RowLog(const Path& folder, const RowLayout& layout, const LogState* committed)
    : row_bytes_(layout.bytes()),
      record_bytes_(row_bytes_ + 4),
      segment_records_(std::max<std::int64_t>(kSegmentBytes / record_bytes_, 4)),
      records_(log_file(folder, "rows", layout), mode_for(committed)),
      keys_(log_file(folder, "keys", layout), mode_for(committed)) {
  records_.expect_random_reads();
  if (committed != nullptr) recover(*committed);
}

void RowLog::read_entries(std::int64_t segment, std::vector<Entry>& entries) const {
  const std::int64_t first = segment * segment_records_;
  const std::int64_t stored = (keys_.status().bytes / kEntryBytes) - first;
  entries.resize(std::clamp<std::int64_t>(stored, 0, segment_records_));
  keys_.read(first * kEntryBytes, std::as_writable_bytes(std::span(entries)));
}

bool RowLog::is_in(const LogState& commit, const Entry& entry, std::int64_t at) {
  return entry.serial < commit.serial || (entry.serial == commit.serial && at < commit.head_count);
}

void RowLog::recover(const LogState& committed) {
  // The head may have been started, and never written.
  const std::int64_t most = (keys_.status().bytes / kEntryBytes / segment_records_) + 2;
  if (committed.segments < 0 || committed.segments > most ||
      committed.segments > Place::kMost / segment_records_ || committed.head < -1 ||
      committed.head >= committed.segments || committed.head_count < 0 ||
      committed.head_count > segment_records_) {
    damaged(keys_.path(), "it does not hold the ", committed.segments, " segments of the commit");
  }
  state_ = committed;
  state_.rows = 0;
  state_.digest = 0;
  segments_.resize(committed.segments);
  free_.reserve(segments_.size());
  std::ranges::fill(segments_, Segment{.is_committed = true});
  std::vector<std::uint64_t> serials(segments_.size());
  std::vector<std::int64_t> with_later_entries;
  std::vector<Entry> entries;
  std::int64_t end = 0;
  for (std::int64_t segment = 0; segment < committed.segments; ++segment) {
    check_interrupt();
    read_entries(segment, entries);
    std::uint64_t& serial = serials[segment];
    bool has_later = false;
    for (std::int64_t at = 0; at < std::ssize(entries); ++at) {
      const bool counts = is_in(committed, entries[at], at);
      serial = counts ? std::max(serial, entries[at].serial) : serial;
      has_later |= !counts;
      places_.prefetch(entries[at].key);
    }
    if (has_later) with_later_entries.push_back(segment);
    places_.reserve(state_.rows + segment_records_, Place::kMost);
    for (std::int64_t at = 0; serial != 0 && at < std::ssize(entries); ++at) {
      if (entries[at].serial != serial || !is_in(committed, entries[at], at)) continue;
      const std::int64_t other = places_.find(entries[at].key).number();
      if (other >= 0 && serials[other / segment_records_] > serial) continue;
      put(entries[at].key, (segment * segment_records_) + at);
    }
  }
  if (state_ != committed) damaged(keys_.path(), "it does not match the commit's checksum");
  places_.for_each([&](const Place& place) { end = std::max(end, place.number() + 1); });
  if (records_.status().bytes < end * record_bytes_) {
    damaged(records_.path(), "it ends before byte ", end * record_bytes_);
  }

  // Their serials will be used again, and they must not then pass for part of a commit.
  for (const std::int64_t segment : with_later_entries) {
    read_entries(segment, entries);
    for (std::int64_t at = 0; at < std::ssize(entries); ++at) {
      if (!is_in(committed, entries[at], at)) entries[at] = {};
    }
    keys_.write(segment * segment_records_ * kEntryBytes, std::as_bytes(std::span(entries)));
  }
  release();
}

std::uint32_t RowLog::checksum(Key key, const std::byte* record) const {
  return static_cast<std::uint32_t>(xxh64(record, row_bytes_, key));
}

std::vector<Move> RowLog::read(std::span<const Move> moves, const RowArrays& into,
                               const Meanwhile& meanwhile) {
  std::vector<Key> keys(moves.size());
  std::ranges::transform(moves, keys.begin(), &Move::key);
  std::vector<std::int64_t> records(moves.size());
  find_places(places_, keys, records.data());
  std::vector<Move> stored;
  std::vector<Move> rest;
  std::vector<Extent> extents;
  for (std::size_t i = 0; i < moves.size(); ++i) {
    (records[i] < 0 ? rest : stored).push_back(moves[i]);
    if (records[i] >= 0) extents.push_back({&records_, records[i] * record_bytes_, record_bytes_});
  }
  const auto take = [&](std::size_t i, ConstBytes record) {
    if (i + 1 < stored.size()) into.prefetch(stored[i + 1].row);
    const std::uint32_t sum = checksum(stored[i].key, record.data());
    if (std::memcmp(&sum, &record[row_bytes_], sizeof(sum)) != 0) {
      damaged(records_.path(), "the row at byte ", extents[i].offset,
              " does not match its checksum");
    }
    into.unpack(record.data(), stored[i].row);
  };
  just_freed_ = 0;
  try {
    read_all(extents, take, meanwhile);
  } catch (...) {
    just_freed_.reset();
    throw;
  }
  just_freed_.reset();
  bytes_read_ += std::ssize(stored) * record_bytes_;
  return rest;
}

void RowLog::write(std::span<const Move> moves, const RowArrays& from) {
  const std::int64_t most = std::max<std::int64_t>(kBytesInAWrite / record_bytes_, 1);
  const Buffer records(std::min(most, std::ssize(moves)) * record_bytes_);
  std::vector<Key> keys;
  for (; !moves.empty(); moves = moves.subspan(keys.size())) {
    keys.resize(std::min(most, std::ssize(moves)));
    parallel_for(std::ssize(keys), most / 16, [&](std::size_t begin, std::size_t end) {
      for (std::size_t i = begin; i < end; ++i) {
        if (i + kRowsAhead < end) from.prefetch(moves[i + kRowsAhead].row);
        std::byte* record = records.data() + (i * record_bytes_);
        keys[i] = moves[i].key;
        from.pack(moves[i].row, record);
        const std::uint32_t sum = checksum(keys[i], record);
        std::memcpy(record + row_bytes_, &sum, sizeof(sum));
      }
    });
    append(keys, records.data());
    moves_allowed_ += std::ssize(keys);
    clean();
  }
}

void RowLog::append(Keys keys, const std::byte* records) {
  places_.reserve(state_.rows + std::ssize(keys), Place::kMost);
  std::vector<Entry> entries;
  for (; !keys.empty(); keys = keys.subspan(entries.size())) {
    if (state_.head < 0 || state_.head_count == segment_records_) start_segment();
    const std::int64_t count = std::min(std::ssize(keys), segment_records_ - state_.head_count);
    const std::int64_t first = (state_.head * segment_records_) + state_.head_count;
    entries.resize(count);
    for (std::int64_t i = 0; i < count; ++i) entries[i] = {keys[i], state_.serial};
    records_.write(first * record_bytes_, {records, records + (count * record_bytes_)});
    keys_.write(first * kEntryBytes, std::as_bytes(std::span(entries)));
    for (std::int64_t i = 0; i < std::min(count, Places::kLookAhead); ++i)
      places_.prefetch(keys[i]);
    for (std::int64_t i = 0; i < count; ++i) {
      if (i + Places::kLookAhead < count) places_.prefetch(keys[i + Places::kLookAhead]);
      put(keys[i], first + i);
    }
    state_.head_count += count;
    records += count * record_bytes_;
    bytes_written_ += count * (record_bytes_ + kEntryBytes);
  }
}

void RowLog::start_segment() {
  const auto held = static_cast<std::ptrdiff_t>(just_freed_.value_or(0));
  if (std::ssize(free_) == held) {
    if ((std::ssize(segments_) + 1) * segment_records_ > Place::kMost) {
      Checks("DiskTables").fail(records_.path().string(), " holds 2^32 records, the limit");
    }
    if (free_.capacity() <= segments_.size()) free_.reserve((2 * segments_.size()) + 1);
    segments_.emplace_back();
    free_.insert(free_.begin(), std::ssize(segments_) - 1);
  }
  const auto next = free_.end() - held - 1;
  const std::int64_t earlier = std::exchange(state_.head, *next);
  free_.erase(next);
  state_.head_count = 0;
  ++state_.serial;
  if (earlier >= 0) free_if_unused(earlier);
}

void RowLog::put(Key key, std::int64_t record) {
  if (segments_[record / segment_records_].live++ == 0) ++live_segments_;
  state_.digest += mix64(key, record);
  Place& place = places_.find(key);
  if (!place.used()) {
    places_.fill(place, Place::of(key, record));
    ++state_.rows;
    return;
  }
  const std::int64_t earlier = std::exchange(place, Place::of(key, record)).number();
  state_.digest -= mix64(key, earlier);
  if (--segments_[earlier / segment_records_].live > 0) return;
  --live_segments_;
  free_if_unused(earlier / segment_records_);
}

void RowLog::free_if_unused(std::int64_t segment) {
  const Segment& own = segments_[segment];
  if (own.live > 0 || own.is_committed || segment == state_.head) return;
  free_.push_back(segment);
  if (just_freed_) ++*just_freed_;
}

void RowLog::clean() {
  std::vector<Entry> entries;
  std::vector<Key> keys;
  std::vector<std::int64_t> places;
  std::vector<std::byte> records;
  // Then some segment other than the head is under half full.
  while (moves_allowed_ > 0 && (live_segments_ - 1) * segment_records_ > 2 * state_.rows) {
    const std::int64_t segment = next_to_clean_ %= std::ssize(segments_);
    const std::int64_t live = segments_[segment].live;
    if (live == 0 || 2 * live > segment_records_ || segment == state_.head) {
      ++next_to_clean_;
      continue;
    }
    read_entries(segment, entries);
    keys.resize(entries.size());
    places.resize(entries.size());
    std::ranges::transform(entries, keys.begin(), &Entry::key);
    find_places(places_, keys, places.data());
    const std::int64_t first = segment * segment_records_;
    std::vector<std::int64_t> kept;
    for (std::int64_t at = 0; at < std::ssize(keys) && std::ssize(kept) < moves_allowed_; ++at) {
      if (places[at] == first + at) kept.push_back(at);
    }
    if (kept.empty()) damaged(keys_.path(), "it has changed since it was written");
    records.resize((kept.back() - kept.front() + 1) * record_bytes_);
    records_.read((first + kept.front()) * record_bytes_, records);
    bytes_read_ += std::ssize(records) + (std::ssize(entries) * kEntryBytes);
    for (std::size_t i = 0; i < kept.size(); ++i) {
      keys[i] = keys[kept[i]];
      std::memmove(&records[i * record_bytes_], &records[(kept[i] - kept.front()) * record_bytes_],
                   record_bytes_);
    }
    append(Keys(keys).first(kept.size()), records.data());
    moves_allowed_ -= std::ssize(kept);
  }
}

LogState RowLog::sync() {
  records_.sync();
  keys_.sync();
  state_.segments = std::ssize(segments_);
  while (state_.segments > state_.head + 1 && segments_[state_.segments - 1].live == 0) {
    --state_.segments;
  }
  return state_;
}

void RowLog::release() {
  segments_.resize(state_.segments);
  free_.clear();
  for (std::int64_t segment = state_.segments - 1; segment >= 0; --segment) {
    segments_[segment].is_committed = segments_[segment].live > 0;
    free_if_unused(segment);
  }
  moves_allowed_ = 0;
  records_.shorten(state_.segments * segment_records_ * record_bytes_);
  keys_.shorten(state_.segments * segment_records_ * kEntryBytes);
}

}  // namespace hotrow::disk
