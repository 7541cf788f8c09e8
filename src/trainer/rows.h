// Encoded rows: what is kept of the text after the one read.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

namespace hotrow::trainer {

/// A vocabulary's row, or the bits of a float.
using Word = std::int32_t;

/// A row starts with its label, and the number of the encoder's update that made it.
enum Slot : std::uint8_t { kLabelSlot, kUpdateSlot, kFirstColumnSlot };

/// Rows of `width` words.
struct Rows {
  std::int64_t width = 1;
  std::vector<Word> words;

  [[nodiscard]] std::int64_t size() const { return std::ssize(words) / width; }
  [[nodiscard]] std::span<const Word> operator[](std::int64_t row) const {
    return std::span(words).subspan(row * width, width);
  }
  [[nodiscard]] float number(std::int64_t row, std::int64_t slot) const {
    return std::bit_cast<float>(words[(row * width) + slot]);
  }
  [[nodiscard]] float label(std::int64_t row) const { return number(row, kLabelSlot); }
  void set_label(std::int64_t row, float label) {
    words[(row * width) + kLabelSlot] = std::bit_cast<Word>(label);
  }
  void append(std::span<const Word> more) { words.insert(words.end(), more.begin(), more.end()); }
};

}  // namespace hotrow::trainer
