// What a row holds until it is first updated.
#pragma once

#include <map>

#include "tables/disk/commit.h"

namespace hotrow::disk {

/// Describes the parts of a new base, so that a later change to their files is noticed.
std::vector<StoredPart> describe_base(const Path& folder, std::span<const BasePart> base);

/// Makes the rows that are not stored: from the seed, or from the base's files.
class FirstRows {
 public:
  /// Refuses a base that does not fit the tables, or has changed. `commit` must outlive it.
  FirstRows(const Path& folder, const Commit& commit);

  [[nodiscard]] Key first_key(std::int64_t table) const { return first_keys_[table]; }
  [[nodiscard]] std::int64_t table_of(Key key) const {
    return std::ranges::upper_bound(first_keys_, key) - first_keys_.begin() - 1;
  }

  void load(std::span<const Move> moves, const RowArrays& into);
  [[nodiscard]] std::vector<Path> files() const {
    std::vector<Path> all;
    for (const auto& [path, file] : files_) all.push_back(path);
    return all;
  }
  [[nodiscard]] std::int64_t bytes_read() const { return bytes_read_; }

 private:
  struct OpenFile {
    explicit OpenFile(const Path& path) : file(path, File::Mode::kRead), status(file.status()) {}

    File file;
    File::Status status;
  };
  struct Part {
    Key first;
    const BasePart* given;
    const File* file;
  };

  const File& open(const Path& folder, const StoredPart& stored);
  [[nodiscard]] const Part* part_of(Key key) const;

  const Commit* commit_;
  std::vector<Key> first_keys_;
  std::map<Path, OpenFile> files_;
  std::vector<Part> parts_;
  std::int64_t bytes_read_ = 0;
};

}  // namespace hotrow::disk
