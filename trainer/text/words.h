// The words of a text. Saved models depend on them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hotrow::trainer {

/// The rest of a longer text is not read.
inline constexpr std::size_t kLongestText = 65536;

/// Appends each word in lower case, and a space after it. A punctuation mark, an emoji or a
/// character of a script that has no spaces is a word of its own.
void append_words(std::string_view text, std::string& words);

}  // namespace hotrow::trainer
