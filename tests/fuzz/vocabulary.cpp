// `Vocabulary`: a restored one goes on as the original does, and an altered state is refused or
// else keeps every promise.
#include "hotrow/vocabulary.h"

#include <map>

#include "array.h"
#include "tables/vocabulary/key_map.h"
#include "targets.h"

namespace hotrow::fuzz {
namespace {

KeyMapOptions any_options(Input& input) {
  KeyMapOptions options;
  options.min_count = input.real(static_cast<double>(1 + input.below(3)));
  if (input.flag()) options.max_rows = input.integer(2 + input.below(40));
  if (input.flag()) options.halflife = input.real(2);
  if (input.flag()) options.max_waiting = input.integer(1 + input.below(40));
  return options;
}

std::string name_of_key(int64_t key) { return std::string(key & 31, 'k') + std::to_string(key); }

Ids any_keys(Input& input) {
  Ids keys(input.below(64));
  const int64_t kinds = 1 + input.below(128);
  for (int64_t& key : keys) key = static_cast<int64_t>(input.noise() % kinds);
  if (!keys.empty() && input.flag()) keys.back() = input.any_integer();
  return keys;
}

Ids step(Vocabulary& vocabulary, const VocabularyOptions& options, const Ids& keys, bool strings) {
  Ids rows(keys.size());
  Ids again(keys.size());
  if (strings) {
    std::vector<std::string> names;
    for (const int64_t key : keys) names.push_back(name_of_key(key));
    const std::vector<std::string_view> views(names.begin(), names.end());
    vocabulary.update(views, rows);
    vocabulary.lookup(views, again);
  } else {
    vocabulary.update(keys, rows);
    vocabulary.lookup(keys, again);
  }
  require(rows == again, "a lookup agrees with the update before it");
  require(vocabulary.rows() <= options.max_rows.value_or(INT64_MAX), "max_rows bounds the rows");
  const VocabularyState state = vocabulary.state();
  for (std::size_t i = 0; i < keys.size(); ++i) {
    if (rows[i] == 0) continue;
    require(strings ? state.strings.at(rows[i] - 1) == name_of_key(keys[i])
                    : state.keys.at(rows[i] - 1) == keys[i],
            "a row belongs to its key alone");
  }
  for (const double count : vocabulary.counts()) require(count >= 0, "a count is a number");
  return rows;
}

template <class T>
void alter(Input& input, std::vector<T>& items, const T& value) {
  const int64_t how = input.below(8);
  if (how == 7 || items.empty()) {
    items.push_back(value);
  } else if (how == 6) {
    items.pop_back();
  } else {
    items[input.noise() % items.size()] = how == 5 ? T(items.front()) : value;
  }
}

void alter(Input& input, VocabularyState& state) {
  const int64_t integer = input.any_integer();
  const double real = input.any_real();
  const int64_t part = input.below(10);
  if (part == 0) alter(input, state.keys, integer);
  if (part == 1) alter(input, state.strings, name_of_key(integer));
  if (part == 2) alter(input, state.counts, real);
  if (part == 3) alter(input, state.last_steps, integer);
  if (part == 4) alter(input, state.waiting_keys, integer);
  if (part == 5) alter(input, state.waiting_counts, static_cast<float>(real));
  if (part == 6) alter(input, state.waiting_steps, static_cast<std::uint32_t>(integer));
  if (part == 7) state.step = integer;
  if (part == 8) state.holds_strings = !state.holds_strings;
  if (part == 9) state.frozen = true;
}

/// Only a `KeyMap` can have a waiting room so small that it fills here.
void crowd_waiting_room(Input& input, const KeyMapOptions& options) {
  KeyMap steady(options);
  for (int64_t left = input.below(6); left > 0; --left) {
    KeyMap restored(options, steady.state());
    const Ids keys = any_keys(input);
    const KeySpan span{std::ssize(keys), reinterpret_cast<const std::uint64_t*>(keys.data())};
    Ids rows(keys.size());
    steady.update(span, rows.data());
    restored.update(span, rows.data());
    require(steady.state().waiting_keys == restored.state().waiting_keys,
            "a restored waiting room forgets the same keys");
  }
}

}  // namespace

bool vocabulary(Input& input) {
  const KeyMapOptions options = any_options(input);
  const bool strings = input.flag();
  Vocabulary original;
  if (!input.accepts([&] { original = Vocabulary(options); })) return false;
  for (int64_t left = input.below(6); left > 0; --left) {
    step(original, options, any_keys(input), strings);
  }

  VocabularyState state = original.state();
  bool is_altered = false;
  for (; input.spoil(2); is_altered = true) alter(input, state);
  Vocabulary restored;
  if (!input.accepts([&] { restored = Vocabulary(options, state); })) {
    require(is_altered, "a state that was saved can be restored");
    return false;
  }
  for (int64_t left = 1 + input.below(6); left > 0; --left) {
    const Ids keys = any_keys(input);
    Ids rows;
    if (!input.accepts([&] { rows = step(restored, options, keys, strings); })) return false;
    require(is_altered || rows == step(original, options, keys, strings),
            "a restored vocabulary gives the same rows");
  }

  const Array keys = Array::of_ids(input, {input.extent(), input.below(3)}, 100);
  const Array rows = Array::of_junk(input, DType::kInt64, keys.shape());
  if (strings) input.spoil(1);
  accepts(input, {&rows}, [&] { restored.update(ConstView(keys), rows); });
  return input.accepts([&] { crowd_waiting_room(input, options); });
}

}  // namespace hotrow::fuzz
