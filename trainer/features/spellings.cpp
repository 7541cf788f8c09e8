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
  if (!stored.contains(layout::kText + name)) {
    for (std::int64_t row = 1; row <= values; ++row) set(row, {}, keys.key_of(row));
    return;
  }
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

void Spellings::save(State& state, const std::string& name, const KeyMap& keys) const {
  const std::int64_t values = keys.rows() - 1;
  const auto lengths = put_zeros<std::uint8_t>(state, layout::kTextLengths + name, values);
  const auto is_kept = [&](std::int64_t i) { return i < placed_ && places()[i].is_kept; };
  std::int64_t size = 0;
  for (std::int64_t i = 0; i < values; ++i) {
    size += lengths[i] = is_kept(i) ? places()[i].size : packed_size(keys.key_of(i + 1));
  }
  std::uint8_t* out = put_zeros<std::uint8_t>(state, layout::kText + name, size).data();
  for (std::int64_t i = 0; i < values; ++i) {
    const std::uint64_t key = keys.key_of(i + 1);
    const void* text =
        is_kept(i) ? static_cast<const void*>(text_.data() + places()[i].begin) : &key;
    out = std::copy_n(static_cast<const std::uint8_t*>(text), lengths[i], out);
  }
}

void Spellings::set(std::int64_t row, std::string_view text, std::uint64_t key) {
  // A fresh page that is read before it is written faults twice, and stops the other threads.
  if (row <= placed_) gaps_ += std::exchange(places()[row - 1], {}).size;
  if (text.size() == packed_size(key) && packed(text) == key) return;
  text = text.substr(0, kMostBytes);
  places_.grow(row * static_cast<std::int64_t>(sizeof(Place)));
  placed_ = std::max(placed_, row);
  text_.grow(text_end_ + std::ssize(text));
  std::ranges::copy(text, reinterpret_cast<char*>(text_.data()) + text_end_);
  places()[row - 1] = {text_end_, true, static_cast<std::uint8_t>(text.size())};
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
