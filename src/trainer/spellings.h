// The text of each of a column's values. Only people need it: the model knows values by key.
#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "trainer/state.h"

namespace hotrow::trainer {

class Spellings {
 public:
  /// Longer texts are cut, so that `--max-values` bounds memory whatever the cells hold.
  static constexpr std::size_t kMostBytes = 100;

  Spellings() = default;
  /// Blanks, if the arrays are absent.
  Spellings(const Stored& stored, const std::string& name, std::int64_t values);
  void save(State& state, const std::string& name) const;

  void set(std::int64_t row, std::string_view text) {
    while (std::ssize(texts_) < row) texts_.emplace_back();
    texts_[row - 1] = text.substr(0, kMostBytes);
  }

 private:
  std::deque<std::string> texts_;  // From row 1.
};

}  // namespace hotrow::trainer
