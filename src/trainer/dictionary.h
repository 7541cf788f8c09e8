// Gives each distinct 64-bit key a row.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hotrow::trainer {

/// Rows are numbered from 1 in order of arrival. Row 0 stands for unknown keys.
class Dictionary {
 public:
  Dictionary() = default;
  /// From what `keys()` returned.
  explicit Dictionary(std::span<const std::uint64_t> keys);

  /// Admits new keys, and writes every key's row.
  void update(std::span<const std::uint64_t> keys, std::span<std::int32_t> rows);
  void lookup(std::span<const std::uint64_t> keys, std::span<std::int32_t> rows) const;

  /// The number of rows, with row 0.
  [[nodiscard]] std::int64_t size() const { return size_; }
  /// The keys of rows 1, 2, ...
  [[nodiscard]] std::vector<std::uint64_t> keys() const;

 private:
  struct Slot {
    std::uint64_t key = 0;
    std::int32_t row = 0;
  };

  [[nodiscard]] std::size_t find(std::uint64_t key) const;
  void prefetch_after(std::span<const std::uint64_t> keys, std::size_t index) const;
  void grow();

  std::vector<Slot> slots_ = std::vector<Slot>(16);
  std::int32_t size_ = 1;
};

}  // namespace hotrow::trainer
