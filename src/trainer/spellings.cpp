#include "trainer/spellings.h"

#include <utility>
#include <vector>

#include "hotrow/error.h"

namespace hotrow::trainer {

Spellings::Spellings(const Stored& stored, const std::string& name, std::int64_t values)
    : texts_(values) {
  if (!stored.contains("text/" + name)) return;
  auto text = get<std::uint8_t>(stored, "text/" + name);
  const auto lengths = get<std::uint8_t>(stored, "text_lengths/" + name, {values});
  for (std::int64_t i = 0; i < values; ++i) {
    if (lengths[i] > text.size()) {
      throw ValueError("the array 'text_lengths/" + name + "' does not fit its text");
    }
    texts_[i].assign(text.begin(), text.begin() + lengths[i]);
    text = text.subspan(lengths[i]);
  }
}

void Spellings::save(State& state, const std::string& name) const {
  std::vector<std::uint8_t> text;
  std::vector<std::uint8_t> lengths;
  for (const std::string& own : texts_) {
    text.insert(text.end(), own.begin(), own.end());
    lengths.push_back(own.size());
  }
  put(state, "text/" + name, std::move(text));
  put(state, "text_lengths/" + name, std::move(lengths));
}

}  // namespace hotrow::trainer
