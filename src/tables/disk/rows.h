// Rows as the kernels hold them, and as a file does.
#pragma once

#include <array>

#include "common/fresh_rows.h"
#include "runtime/parallel.h"
#include "tables/vocabulary/probe_table.h"

namespace hotrow::disk {

/// A row's number, counting through all the tables.
using Key = std::uint64_t;
using Keys = std::span<const Key>;

/// Where a row is, in a cache or in a file. It is packed, as there is one for every stored row.
struct [[gnu::packed]] Place {
  static constexpr std::int64_t kMost = UINT32_MAX;

  Key key;
  std::uint32_t from_one;

  static Place of(Key key, std::int64_t number) {
    return {key, static_cast<std::uint32_t>(number + 1)};
  }
  [[nodiscard]] bool used() const { return from_one != 0; }
  /// -1 for a row that is not there.
  [[nodiscard]] std::int64_t number() const { return std::int64_t{from_one} - 1; }
};

using Places = ProbeTable<Place>;

/// Sets `numbers[i]` to the place of `keys[i]`, or to -1.
inline void find_places(const Places& places, Keys keys, std::int64_t* numbers) {
  constexpr std::int64_t kKeysForAThread = 4096;
  parallel_for(std::ssize(keys), kKeysForAThread, [&](std::int64_t begin, std::int64_t end) {
    places.find_all(keys.subspan(begin, end - begin), numbers + begin,
                    [](const Place& place) { return place.number(); });
  });
}

/// What a row is made of.
struct RowLayout {
  DType dtype;
  std::int64_t width;
  std::int64_t moment_width = 0;
  bool is_counted = false;

  [[nodiscard]] std::int64_t weight_bytes() const { return width * size_of(dtype); }
  [[nodiscard]] std::int64_t bytes() const {
    return weight_bytes() + (4 * moment_width) + (is_counted ? 16 : 0);
  }
};

/// Rows in the kernels' form: an array for each of their parts.
class RowArrays {
 public:
  RowArrays(const RowLayout& layout, std::byte* weights, std::byte* moments = nullptr,
            std::byte* counter = nullptr, std::byte* prev_iter = nullptr)
      : layout_(layout),
        parts_{{{weights, layout.weight_bytes()},
                {moments, 4 * layout.moment_width},
                {counter, layout.is_counted ? 8 : 0},
                {prev_iter, layout.is_counted ? 8 : 0}}} {}

  [[nodiscard]] const RowLayout& layout() const { return layout_; }
  [[nodiscard]] std::byte* weights(std::int64_t row) const { return parts_[0].at(row); }

  void prefetch(std::int64_t row) const {
    for (const Part& part : parts_) {
      for (std::int64_t at = 0; at < std::min<std::int64_t>(part.bytes, 512); at += kCacheLine) {
        __builtin_prefetch(part.at(row) + at);
      }
    }
  }

  /// Writes a row's parts one after another.
  void pack(std::int64_t row, std::byte* record) const {
    for (const Part& part : parts_) record = std::copy_n(part.at(row), part.bytes, record);
  }

  /// The reverse. A record may have more parts than these arrays do.
  void unpack(const std::byte* record, std::int64_t row) const {
    for (const Part& part : parts_) {
      std::copy_n(record, part.bytes, part.at(row));
      record += part.bytes;
    }
  }

  /// `like`, with this row as its row 0.
  [[nodiscard]] FreshRows fresh(std::int64_t row, FreshRows like) const {
    like.weights = weights(row);
    like.moments = reinterpret_cast<float*>(parts_[1].at(row));
    like.moment_width = layout_.moment_width;
    like.counter = layout_.is_counted ? reinterpret_cast<double*>(parts_[2].at(row)) : nullptr;
    like.prev_iter = reinterpret_cast<std::int64_t*>(parts_[3].at(row));
    return like;
  }

 private:
  struct Part {
    std::byte* data;
    std::int64_t bytes;

    [[nodiscard]] std::byte* at(std::int64_t row) const { return data + (row * bytes); }
  };

  RowLayout layout_;
  std::array<Part, 4> parts_;
};

/// A row on its way between a file and `RowArrays`.
struct Move {
  Key key;
  std::int64_t row;
};

}  // namespace hotrow::disk
