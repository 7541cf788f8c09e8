// Cuts texts into bags of words, of word pairs or of stems.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "trainer/features/parts.h"

namespace hotrow::trainer {

/// Makes one text's bag at a time, and keeps the text of the items until it is cleared.
class WordBags {
 public:
  void clear();
  /// Appends the key of each distinct item; of one blank if there is none. Saved models depend on
  /// the keys.
  void add(std::string_view text, Part part, std::vector<std::uint64_t>& keys);
  /// The item whose key was the `at`th to be appended.
  [[nodiscard]] std::string_view item(std::int64_t at) const {
    return std::string_view(text_).substr(items_[at].begin, items_[at].size);
  }

  /// The most keys that `add` may append.
  static std::int64_t most_items(std::string_view text);

 private:
  struct Item {
    std::uint64_t key;
    std::size_t begin;
    std::size_t size;
  };

  void shorten_to_stem(Item& word);
  void join_into_pairs();

  std::string text_;
  std::vector<Item> items_;
  // Of one text
  std::vector<Item> bag_;
  std::vector<std::uint64_t> tokens_;
  std::vector<std::int64_t> hashes_;
};

}  // namespace hotrow::trainer
