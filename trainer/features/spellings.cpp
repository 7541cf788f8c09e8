#include "trainer/features/spellings.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "hotrow/error.h"
#include "trainer/features/keys.h"

namespace hotrow::trainer {
namespace {

// Of the name that is packed into a key.
std::size_t packed_size(std::uint64_t key) { return (std::bit_width(key) + 7) / 8; }

}  // namespace

Spellings::Spellings(const Stored& stored, const std::string& name, const KeyMap& keys) {
  const std::int64_t values = keys.rows() - 1;
  if (!stored.contains(layout::kText + name)) return;
  auto text = get<std::uint8_t>(stored, layout::kText + name);
  const auto lengths = get<std::uint8_t>(stored, layout::kTextLengths + name, {values});
  for (std::int64_t i = 0; i < values; ++i) {
    if (lengths[i] > text.size()) {
      throw ValueError("the array 'text_lengths/" + name + "' does not fit its text");
    }
    set(i + 1, {reinterpret_cast<const char*>(text.data()), lengths[i]}, keys.key_of(i + 1));
    text = text.subspan(lengths[i]);
  }
}

void Spellings::save(State& state, const std::string& name, std::int64_t values) const {
  std::uint8_t* length = put_zeros<std::uint8_t>(state, layout::kTextLengths + name, values).data();
  void* text = put_zeros<std::uint8_t>(state, layout::kText + name, text_end_ - gaps_).data();
  auto* out = static_cast<std::byte*>(text);
  for (const Place& place : places()) {
    *length++ = place.size;
    out = std::copy_n(text_.data() + place.begin, place.size, out);
  }
}

void Spellings::set(std::int64_t row, std::string_view text, std::uint64_t key) {
  // A fresh page that is read before it is written faults twice, and stops the other threads.
  if (row <= placed_) gaps_ += std::exchange(places()[row - 1], {}).size;
  if (text.empty() || (text.size() == packed_size(key) && packed(text) == key)) return;
  text = text.substr(0, kMostBytes);
  places_.grow(row * static_cast<std::int64_t>(sizeof(Place)));
  placed_ = std::max(placed_, row);
  text_.grow(text_end_ + std::ssize(text));
  std::ranges::copy(text, reinterpret_cast<char*>(text_.data()) + text_end_);
  places()[row - 1] = {text_end_, static_cast<std::uint8_t>(text.size())};
  text_end_ += std::ssize(text);
  if (gaps_ > (text_end_ / 3) + placed_) close_gaps();
}

void Spellings::close_gaps() {
  Buffer text = Buffer::zeros(text_end_, Pages::kSmallAtFirst);
  text_end_ = gaps_ = 0;
  for (Place& place : places()) {
    std::copy_n(text_.data() + place.begin, place.size, text.data() + text_end_);
    place.begin = std::exchange(text_end_, text_end_ + place.size);
  }
  text_ = std::move(text);
}

}  // namespace hotrow::trainer
