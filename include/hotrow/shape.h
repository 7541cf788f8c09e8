// The extents, or the strides, of an array.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace hotrow {

/// The sizes of an array's dimensions.
class Shape {
 public:
  static constexpr int kMaxRank = 64;  // NumPy's limit

  // Only `rank()` extents are ever set or copied, which keeps small calls quick.
  // NOLINTBEGIN(*-member-init, *-use-equals-default)
  Shape() {}
  Shape(std::initializer_list<std::int64_t> extents) : Shape(std::span(extents)) {}
  explicit Shape(std::span<const std::int64_t> extents);
  Shape(const Shape& other) { *this = other; }
  // NOLINTEND(*-member-init, *-use-equals-default)
  ~Shape() = default;

  Shape& operator=(const Shape& other) {
    if (this == &other) return *this;
    rank_ = other.rank_;
    std::copy(other.begin(), other.end(), extents_.begin());
    return *this;
  }

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] const std::int64_t* begin() const { return extents_.data(); }
  [[nodiscard]] const std::int64_t* end() const { return extents_.data() + rank_; }
  std::int64_t operator[](int dim) const { return extents_[dim]; }
  std::int64_t& operator[](int dim) { return extents_[dim]; }

  /// The product of the extents. Throws ValueError if one is negative or it is past int64.
  [[nodiscard]] std::int64_t size() const;

  /// This shape with one more dimension at the end.
  [[nodiscard]] Shape append(std::int64_t extent) const;

  /// Dimensions `first` up to, but not including, `last`.
  [[nodiscard]] Shape slice(int first, int last) const;

  friend bool operator==(const Shape& a, const Shape& b) { return std::ranges::equal(a, b); }

 private:
  int rank_ = 0;
  std::array<std::int64_t, kMaxRank> extents_;
};

/// Such as "[3, 4]".
std::string to_string(const Shape& shape);

namespace detail {

/// The strides, in bytes, of a row-major array without gaps.
Shape contiguous_strides(const Shape& shape, std::int64_t element_bytes);

}  // namespace detail
}  // namespace hotrow
