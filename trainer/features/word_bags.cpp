#include "trainer/features/word_bags.h"

#include <algorithm>
#include <tuple>

#include "hotrow/ngram_hasher.h"
#include "trainer/features/keys.h"
#include "trainer/text/words.h"

namespace hotrow::trainer {
namespace {

constexpr int kStemLetters = 4;

}  // namespace

void WordBags::clear() {
  text_.clear();
  items_.clear();
}

std::int64_t WordBags::most_items(std::string_view text) {
  std::string words;
  append_words(text, words);
  return std::max<std::int64_t>(std::ranges::count(words, ' '), 1);
}

void WordBags::add(std::string_view text, Part part, std::vector<std::uint64_t>& keys) {
  std::size_t begin = text_.size();
  if (part == Part::kPairs) text_ += "^ ";  // So that the first word has a pair.
  append_words(text, text_);
  bag_.clear();
  for (; begin < text_.size();) {
    const std::size_t end = text_.find(' ', begin);
    Item word{0, begin, end - begin};
    if (part == Part::kStems) shorten_to_stem(word);
    word.key = name_key(std::string_view(text_).substr(word.begin, word.size));
    bag_.push_back(word);
    begin = end + 1;
  }
  if (part == Part::kPairs) join_into_pairs();
  if (bag_.empty()) bag_.push_back({name_key({}), 0, 0});

  // An item counts once in a text, as a value's count must be that of the rows that hold it.
  std::ranges::sort(bag_, {}, [](const Item& item) { return std::tuple(item.key, item.begin); });
  bag_.erase(std::ranges::unique(bag_, {}, &Item::key).begin(), bag_.end());
  for (const Item& item : bag_) keys.push_back(item.key);
  items_.insert(items_.end(), bag_.begin(), bag_.end());
}

// A word's first letters, which join its forms in any language. Digits become 0 and do not count as
// letters, so that numbers of one length have one stem.
void WordBags::shorten_to_stem(Item& word) {
  int letters = 0;
  for (std::size_t i = 0; i < word.size; ++i) {
    char& c = text_[word.begin + i];
    if (c >= '0' && c <= '9') {
      c = '0';
    } else if ((c & 0xC0) != 0x80 && ++letters > kStemLetters) {
      word.size = i;
    }
  }
}

void WordBags::join_into_pairs() {
  static const NGramHasher kPairs(
      {{{0x1E3779B97F4A7C15, 0x42B2AE3D27D4EB4F}, (std::int64_t{1} << 61) - 1}});
  const std::int64_t count = std::ssize(bag_);
  tokens_.resize(count);
  hashes_.resize(count);
  std::ranges::transform(bag_, tokens_.begin(), &Item::key);
  kPairs({}, ConstView(tokens_.data(), DType::kInt64, {count}),
         View(hashes_.data(), DType::kInt64, {count, 1}));
  for (std::int64_t i = 1; i < count; ++i) {
    bag_[i - 1].key = static_cast<std::uint64_t>(hashes_[i]);
    bag_[i - 1].size += 1 + bag_[i].size;
  }
  bag_.pop_back();
}

}  // namespace hotrow::trainer
