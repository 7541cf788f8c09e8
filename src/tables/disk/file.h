// Files, read and written at offsets.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "ops/checks.h"
#include "runtime/parallel.h"

namespace hotrow::disk {

using Path = std::filesystem::path;
using Bytes = std::span<std::byte>;
using ConstBytes = std::span<const std::byte>;

/// Throws the ValueError that names a damaged file.
template <class... Parts>
[[noreturn]] void damaged(const Path& path, const Parts&... cause) {
  Checks("DiskTables").fail(path.string(), " is damaged: ", cause...);
}

/// An open file or folder. The system's errors are thrown as `std::filesystem::filesystem_error`.
class File {
 public:
  enum class Mode : std::uint8_t { kRead, kUpdate, kCreate, kFolder };
  struct Status {
    std::int64_t bytes = 0;
    std::int64_t seconds = 0;  ///< With `nanoseconds`, when it was last written
    std::int64_t nanoseconds = 0;

    bool operator==(const Status&) const = default;
  };

  File(Path path, Mode mode);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] Status status() const;

  /// Stops the system from reading more than it is asked for, and from noting the time of each
  /// read.
  void expect_random_reads() const;
  void read(std::int64_t offset, Bytes bytes) const;
  /// Reads what is in the system's cache. Else it has the system start to fetch it, and is false.
  [[nodiscard]] bool read_if_cached(std::int64_t offset, Bytes bytes) const;
  void write(std::int64_t offset, ConstBytes bytes) const;
  /// Makes it no longer than `bytes`.
  void shorten(std::int64_t bytes) const;
  /// Returns when all that was written is on the disk.
  void sync() const;
  /// False if another holds the lock. It lasts as long as this object.
  [[nodiscard]] bool try_lock();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  int descriptor_;
  bool is_locked_ = false;
};

/// Some bytes of a file.
struct Extent {
  const File* file;
  std::int64_t offset;
  std::int64_t bytes;
};

/// Work for one thread, while the others read.
using Meanwhile = std::function<void()>;

constexpr std::int64_t kReadsForAThread = 256;

/// Calls `take(i, bytes)` with the contents of each extent, from several threads. Those that are
/// not cached are all asked for before any is waited for, which keeps a disk's queue full.
template <class Take>
void read_all(std::span<const Extent> extents, const Take& take, const Meanwhile& meanwhile = {}) {
  const auto read = [&](std::int64_t begin, std::int64_t end) {
    std::vector<std::byte> bytes;
    std::vector<std::int64_t> late;
    for (std::int64_t i = begin; i < end; ++i) {
      bytes.resize(extents[i].bytes);
      if (extents[i].file->read_if_cached(extents[i].offset, bytes)) {
        take(i, ConstBytes(bytes));
      } else {
        late.push_back(i);
      }
    }
    for (const std::int64_t i : late) {
      bytes.resize(extents[i].bytes);
      extents[i].file->read(extents[i].offset, bytes);
      take(i, ConstBytes(bytes));
    }
  };
  const std::int64_t count = std::ssize(extents);
  if (!meanwhile) return parallel_for(count, kReadsForAThread, read);
  const int workers = worker_count(count, kReadsForAThread);
  const std::int64_t ranges = workers > 1 ? 8 * workers : 1;
  parallel_tasks(1 + ranges, workers, [&](std::int64_t task, int) {
    if (task == 0) return meanwhile();
    read((task - 1) * count / ranges, task * count / ranges);
  });
}

}  // namespace hotrow::disk
