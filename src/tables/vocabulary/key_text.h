// The string of one row of a vocabulary.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

namespace hotrow {

/// Most keys are too long for a `std::string` to hold in place, and checking one would then take a
/// second trip to memory. This holds 24 bytes in the same room, and never straddles a cache line.
class alignas(32) KeyText {
 public:
  KeyText() = default;
  explicit KeyText(std::string_view text) : size_(text.size()) {
    if (is_long()) bytes_.elsewhere = new char[size_];
    std::ranges::copy(text, is_long() ? bytes_.elsewhere : bytes_.here.data());
  }
  KeyText(const KeyText&) = delete;
  KeyText& operator=(const KeyText&) = delete;
  KeyText(KeyText&& other) noexcept { *this = std::move(other); }
  KeyText& operator=(KeyText&& other) noexcept {
    std::swap(size_, other.size_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~KeyText() {
    if (is_long()) delete[] bytes_.elsewhere;
  }

  [[nodiscard]] std::string_view view() const {
    return {is_long() ? bytes_.elsewhere : bytes_.here.data(), size_};
  }

 private:
  [[nodiscard]] bool is_long() const { return size_ > sizeof(bytes_); }

  // First, since a comparison may load 32 bytes from here.
  union {
    std::array<char, 24> here;
    char* elsewhere;
  } bytes_{};
  std::size_t size_ = 0;
};

}  // namespace hotrow
