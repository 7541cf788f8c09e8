#include "trainer/features/spellings.h"

#include <algorithm>
#include <utility>

#include "hotrow/error.h"

namespace hotrow::trainer {

Spellings::Spellings(const Stored& stored, const std::string& name, std::int64_t values) {
  if (values > 0) set(values, {});
  if (!stored.contains(layout::kText + name)) return;
  auto text = get<std::uint8_t>(stored, layout::kText + name);
  const auto lengths = get<std::uint8_t>(stored, layout::kTextLengths + name, {values});
  for (std::int64_t i = 0; i < values; ++i) {
    if (lengths[i] > text.size()) {
      throw ValueError("the array 'text_lengths/" + name + "' does not fit its text");
    }
    set(i + 1, {reinterpret_cast<const char*>(text.data()), lengths[i]});
    text = text.subspan(lengths[i]);
  }
}

void Spellings::save(State& state, const std::string& name) const {
  const auto text = put_zeros<std::uint8_t>(state, layout::kText + name, text_end_ - gaps_);
  copy_in_order(std::as_writable_bytes(text).data());
  const auto lengths = put_zeros<std::uint8_t>(state, layout::kTextLengths + name, values_);
  std::ranges::transform(places(), lengths.begin(), [](Place place) { return place.size; });
}

void Spellings::set(std::int64_t row, std::string_view text) {
  text = text.substr(0, kMostBytes);
  places_.grow(row * static_cast<std::int64_t>(sizeof(Place)));
  // A fresh page that is read before it is written faults twice, and stops the other threads.
  if (row <= values_) gaps_ += places()[row - 1].size;
  values_ = std::max(values_, row);
  text_.grow(text_end_ + std::ssize(text));
  std::ranges::copy(text, reinterpret_cast<char*>(text_.data()) + text_end_);
  places()[row - 1] = {text_end_, static_cast<std::uint8_t>(text.size())};
  text_end_ += std::ssize(text);
  if (gaps_ > (text_end_ / 3) + values_) close_gaps();
}

void Spellings::copy_in_order(std::byte* out) const {
  for (const Place place : places()) out = std::copy_n(text_.data() + place.begin, place.size, out);
}

void Spellings::close_gaps() {
  Buffer text = Buffer::zeros(text_end_);
  copy_in_order(text.data());
  text_ = std::move(text);
  text_end_ = gaps_ = 0;
  for (Place& place : places()) place.begin = std::exchange(text_end_, text_end_ + place.size);
}

}  // namespace hotrow::trainer
