// Allocations for outputs, scratch and tables.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace hotrow {

/// No machine has more bytes, and small multiples of it fit in int64.
inline constexpr std::int64_t kLargestBlock = std::int64_t{1} << 56;

/// When a block asks for huge pages.
enum class Pages : std::uint8_t {
  kHuge,  ///< Once it fills one.
  /// Once it fills eight. For one of many that grow, since each has a huge page partly used, and
  /// in a virtual machine a fresh one can cost more to clear than it saves.
  kSmallAtFirst,
};

/// Memory aligned to a cache line, and on huge pages when it is large. Freed blocks are kept for
/// reuse, up to `kPoolBytes` in all: faulting in fresh pages costs more than most operators do.
class Buffer {
 public:
  static constexpr std::int64_t kPoolBytes = std::int64_t{384} << 20;

  Buffer() = default;
  /// The contents are undefined. Throws std::bad_alloc.
  explicit Buffer(std::int64_t bytes);
  /// Zeros whose pages cost nothing until they are touched. Never pooled.
  static Buffer zeros(std::int64_t bytes, Pages pages = Pages::kHuge);
  /// Zeros with addresses set aside behind them, for up to `most` bytes: see `room`.
  static Buffer growing_in_place(std::int64_t bytes, std::int64_t most);
  /// Gives the oldest kept blocks back to the system, down to `kept` bytes. False if there were
  /// none.
  static bool drain_pool(std::int64_t kept = 0);

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(capacity_, other.capacity_);
    std::swap(room_, other.room_);
    std::swap(source_, other.source_);
    std::swap(pages_, other.pages_);
    return *this;
  }
  ~Buffer();

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::int64_t capacity() const { return capacity_; }
  /// Up to here, `grow` leaves the data where it is.
  [[nodiscard]] std::int64_t room() const { return std::max(capacity_, room_); }

  /// Makes room for `bytes` in a buffer from `zeros`. The data may move, but a large block's pages
  /// are remapped and not copied.
  void grow(std::int64_t bytes);

  /// Asks for the pages of a range that is about to be written. A fresh page that is read first
  /// faults twice, and the second time stops the other threads.
  void populate(std::int64_t begin, std::int64_t end) const;

 private:
  enum class Source : std::uint8_t { kHeap, kPool, kPages };

  std::byte* data_ = nullptr;
  std::int64_t capacity_ = 0;
  std::int64_t room_ = 0;
  Source source_ = Source::kHeap;
  Pages pages_ = Pages::kHuge;
};

/// An uninitialised array in a `Buffer`.
template <class T>
class Scratch {
 public:
  Scratch() = default;
  explicit Scratch(std::int64_t count)
      : buffer_(std::min(count, kLargestBlock) * static_cast<std::int64_t>(sizeof(T))) {}

  [[nodiscard]] T* data() const { return reinterpret_cast<T*>(buffer_.data()); }
  T& operator[](std::int64_t index) const { return data()[index]; }

 private:
  Buffer buffer_;
};

/// Asks for memory that another library allocated to be on huge pages. Its contents stay. A
/// mapped file and shared memory are left alone.
void prefer_huge_pages(std::byte* data, std::int64_t bytes);

inline constexpr std::int64_t kCacheLine = 64;

constexpr std::int64_t round_up(std::int64_t value, std::int64_t unit) {
  return (value + unit - 1) / unit * unit;
}

}  // namespace hotrow
