#include "tables/disk/first_rows.h"

#include "tables/options.h"

namespace hotrow::disk {
namespace {

constexpr std::int64_t kProbes = 256;
constexpr std::int64_t kProbeBytes = 1 << 16;

/// Of a whole file of up to 16 MiB, and of as much of a larger one, spread evenly.
std::uint64_t digest_of(const File& file) {
  const std::int64_t size = file.status().bytes;
  const std::int64_t step = std::max(kProbeBytes, size / kProbes);
  std::vector<std::byte> bytes;
  std::uint64_t digest = 0;
  for (std::int64_t at = 0; at < size; at += step) {
    bytes.resize(std::min(kProbeBytes, size - at));
    file.read(at, bytes);
    digest = xxh64(bytes.data(), bytes.size(), digest);
  }
  return digest;
}

[[noreturn]] void base_changed(const File& file, const char* how) {
  Checks("DiskTables")
      .fail("the base ", file.path().string(), " has changed since the tables were made: ", how);
}

}  // namespace

std::vector<StoredPart> describe_base(const Path& folder, std::span<const BasePart> base) {
  std::vector<StoredPart> all;
  std::map<Path, std::uint64_t> digests;
  for (BasePart part : base) {
    part.path = std::filesystem::absolute(part.path);
    const File file(part.path, File::Mode::kRead);
    file.expect_random_reads();
    if (!digests.contains(part.path)) digests[part.path] = digest_of(file);
    all.push_back({part, part.path.lexically_normal().lexically_relative(folder.lexically_normal()),
                   file.status(), digests[part.path]});
  }
  return all;
}

FirstRows::FirstRows(const Path& folder, const Commit& commit) : commit_(&commit) {
  const Checks check("DiskTables");
  Key key = 0;
  for (const TableSize& size : commit.sizes) {
    first_keys_.push_back(std::exchange(key, key + size.rows));
    if (key > Key{1} << 62) check.fail("the tables have over 2^62 rows, the limit");
  }
  std::vector<std::int64_t> rows(commit.sizes.size(), -1);
  for (const StoredPart& stored : commit.base) {
    const BasePart& part = stored.part;
    check.features({&part.table, 1}, std::ssize(rows));
    check.floats({"the base", ConstView(nullptr, part.dtype, {0})});
    const File& file = open(folder, stored);
    const auto [height, width] = commit.sizes[part.table];
    const std::int64_t before = std::max<std::int64_t>(rows[part.table], 0);
    if (part.rows < 0 || part.rows > height - before) {
      check.fail("the base of table ", part.table, " has more than its ", height, " rows");
    }
    if (part.offset < 0 ||
        part.offset > stored.status.bytes - (part.rows * width * size_of(part.dtype))) {
      check.fail("the base ", file.path().string(), " is too short for ", part.rows, " rows");
    }
    parts_.push_back({first_keys_[part.table] + before, &part, &file});
    rows[part.table] = before + part.rows;
  }
  for (std::size_t table = 0; table < rows.size(); ++table) {
    if (rows[table] < 0 || rows[table] == commit.sizes[table].rows) continue;
    check.fail("the base of table ", table, " has ", rows[table], " rows, but must have ",
               commit.sizes[table].rows);
  }
  std::erase_if(parts_, [](const Part& part) { return part.given->rows == 0; });
  std::ranges::sort(parts_, {}, &Part::first);
}

const File& FirstRows::open(const Path& folder, const StoredPart& stored) {
  const bool has_moved = !std::filesystem::exists(stored.part.path) &&
                         std::filesystem::exists(folder / stored.from_folder);
  const Path path = has_moved ? folder / stored.from_folder : stored.part.path;
  const auto [found, is_new] = files_.try_emplace(path, path);
  const auto& [file, status] = found->second;
  if (status.bytes != stored.status.bytes) base_changed(file, "it has another size");
  if (!is_new) return file;
  file.expect_random_reads();
  if (digest_of(file) != stored.digest) base_changed(file, "it has other contents");
  // Some copies keep only the whole seconds.
  const bool is_as_old =
      status.seconds == stored.status.seconds &&
      (status.nanoseconds == stored.status.nanoseconds || status.nanoseconds == 0);
  if (status.bytes > kProbes * kProbeBytes && !is_as_old) {
    base_changed(file, "it was written at another time. A copy must keep that, as cp -p does");
  }
  return file;
}

const FirstRows::Part* FirstRows::part_of(Key key) const {
  const auto after = std::ranges::upper_bound(parts_, key, {}, &Part::first);
  if (after == parts_.begin()) return nullptr;
  const Part& part = *std::prev(after);
  return key - part.first < static_cast<Key>(part.given->rows) ? &part : nullptr;
}

void FirstRows::load(std::span<const Move> moves, const RowArrays& into) {
  const RowLayout& layout = into.layout();
  constexpr std::int64_t kWeightsForAThread = 1 << 15;
  parallel_for(std::ssize(moves), kWeightsForAThread / layout.width, [&](auto begin, auto end) {
    for (const auto& [key, row] : moves.subspan(begin, end - begin)) {
      const std::int64_t table = table_of(key);
      FreshRows fresh = into.fresh(row, fresh_rows(commit_->options, table, layout.width));
      fresh.seed = seed_from(fresh.seed, key - first_keys_[table]);
      host_backend().start_rows(fresh, nullptr, 0, 1);
    }
  });

  std::vector<Extent> extents;
  std::vector<std::pair<DType, std::int64_t>> targets;
  for (const auto& [key, row] : moves) {
    const Part* part = part_of(key);
    if (part == nullptr) continue;
    const std::int64_t bytes = layout.width * size_of(part->given->dtype);
    const auto number = static_cast<std::int64_t>(key - part->first);
    extents.push_back({part->file, part->given->offset + (number * bytes), bytes});
    targets.emplace_back(part->given->dtype, row);
    bytes_read_ += bytes;
  }
  if (extents.empty()) return;
  for (const auto& [path, own] : files_) {
    if (own.file.status() != own.status) base_changed(own.file, "it was written while in use");
  }
  read_all(extents, [&](std::size_t i, ConstBytes bytes) {
    const auto [dtype, row] = targets[i];
    if (dtype == layout.dtype) {
      std::ranges::copy(bytes, into.weights(row));
      return;
    }
    const Operand wide(host_backend(), {bytes.data(), dtype, {layout.width}},
                       sum_type(layout.dtype));
    host_backend().convert(wide.view(), {into.weights(row), layout.dtype, {layout.width}});
  });
}

}  // namespace hotrow::disk
