#include "trainer/state.h"

#include "hotrow/error.h"

namespace hotrow::trainer {

const ConstView& find_array(const Stored& stored, const std::string& name, DType dtype) {
  const auto found = stored.find(name);
  if (found == stored.end() || found->second.dtype() != dtype) {
    throw ValueError("the array '" + name + "' is absent or of the wrong type");
  }
  return found->second;
}

const ConstView& check_array(const Stored& stored, const std::string& name, DType dtype,
                             const Shape& shape) {
  const ConstView& array = find_array(stored, name, dtype);
  if (array.shape() != shape) {
    throw ValueError("the array '" + name + "' has the shape " + to_string(array.shape()) +
                     ", but the columns need " + to_string(shape));
  }
  return array;
}

void put_vocabulary(State& state, const std::string& prefix, const Vocabulary& vocabulary) {
  std::vector<double> counts = vocabulary.counts();
  counts.erase(counts.begin());
  put(state, prefix + "/counts", std::move(counts));
  VocabularyState own = vocabulary.state();
  if (!own.holds_strings) {
    put(state, prefix + "/keys", std::move(own.keys));
    return;
  }
  std::vector<std::uint8_t> text;
  std::vector<std::int64_t> ends;
  for (const std::string& name : own.strings) {
    text.insert(text.end(), name.begin(), name.end());
    ends.push_back(std::ssize(text));
  }
  put(state, prefix + "/text", std::move(text));
  put(state, prefix + "/text_ends", std::move(ends));
}

Vocabulary get_vocabulary(const Stored& stored, const std::string& prefix) {
  VocabularyState own;
  const auto counts = get<double>(stored, prefix + "/counts");
  own.counts.assign(counts.begin(), counts.end());
  own.last_steps.resize(counts.size());
  own.holds_strings = !stored.contains(prefix + "/keys");
  if (!own.holds_strings) {
    const auto keys = get<std::int64_t>(stored, prefix + "/keys");
    own.keys.assign(keys.begin(), keys.end());
    return {{}, own};
  }
  const auto text = get<std::uint8_t>(stored, prefix + "/text");
  std::int64_t begin = 0;
  for (const std::int64_t end : get<std::int64_t>(stored, prefix + "/text_ends")) {
    if (end < begin || end > std::ssize(text)) {
      throw ValueError("the array '" + prefix + "/text_ends' does not fit its text");
    }
    own.strings.emplace_back(text.begin() + begin, text.begin() + end);
    begin = end;
  }
  return {{}, own};
}

}  // namespace hotrow::trainer
