#include "trainer/text/words.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace hotrow::trainer {
namespace {

constexpr char32_t kCurlyApostrophe = 0x2019;

bool is_between(char32_t c, char32_t first, char32_t last) { return c >= first && c <= last; }

// Removes the first character's bytes from `text`.
char32_t take_character(std::string_view& text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  const std::size_t size = std::clamp<std::size_t>(std::countl_one(lead), 1, text.size());
  char32_t c = size == 1 ? lead : lead & (0x7F >> size);
  for (const char byte : text.substr(1, size - 1)) c = (c << 6) | (byte & 0x3F);
  text.remove_prefix(size);
  return c;
}

bool stands_alone(char32_t c) {
  if (c < 0x80) return !is_between(c | 32, 'a', 'z') && !is_between(c, '0', '9') && c != '_';
  return c < 0xC0 || is_between(c, 0xE00, 0xEFF) || is_between(c, 0x2000, 0x9FFF) ||
         is_between(c, 0xFE00, 0xFFEF) || c >= 0x1F000;
}

// For the Latin, Greek and Cyrillic alphabets. A locale would make a model depend on the machine.
char32_t lower_case(char32_t c) {
  if (c < 0x80) return is_between(c, 'A', 'Z') ? c + 32 : c;
  if (is_between(c, 0xC0, 0xDE) || is_between(c, 0x391, 0x3AB) || is_between(c, 0x410, 0x42F)) {
    return c == 0xD7 ? c : c + 32;
  }
  if (is_between(c, 0x400, 0x40F)) return c + 80;
  if (is_between(c, 0x100, 0x137) || is_between(c, 0x14A, 0x177)) return c | 1;
  return is_between(c, 0x139, 0x148) || is_between(c, 0x179, 0x17E) ? c + (c & 1) : c;
}

}  // namespace

void append_words(std::string_view text, std::string& words) {
  text = text.substr(0, kLongestText);
  const auto in_word = [&] { return !words.empty() && words.back() != ' '; };
  const auto end_word = [&] {
    if (in_word()) words += ' ';
  };
  while (!text.empty()) {
    const char* const begin = text.data();
    const char32_t c = lower_case(take_character(text));
    const bool letter_follows = !text.empty() && is_between(text[0] | 32, 'a', 'z');
    if (c <= ' ') {
      end_word();
    } else if ((c == '\'' || c == kCurlyApostrophe) && in_word() && letter_follows) {
      words += '\'';
    } else if (stands_alone(c)) {
      end_word();
      words.append(begin, std::to_address(text.begin())).push_back(' ');
    } else if (c < 0x80) {
      words += static_cast<char>(c);
    } else if (c < 0x800) {
      words += {static_cast<char>(0xC0 | (c >> 6)), static_cast<char>(0x80 | (c & 0x3F))};
    } else {
      words.append(begin, std::to_address(text.begin()));
    }
  }
  end_word();
}

}  // namespace hotrow::trainer
