// A model as named arrays, which is how it is saved.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "hotrow/error.h"

namespace hotrow::trainer {

using StateArray = std::variant<std::vector<float>, std::vector<std::uint64_t>>;
using State = std::map<std::string, StateArray>;

/// Moves an array out of `state`.
template <class T>
std::vector<T> take(State& state, const std::string& name) {
  const auto found = state.find(name);
  auto* array = found == state.end() ? nullptr : std::get_if<std::vector<T>>(&found->second);
  if (array == nullptr) throw ValueError("the array '" + name + "' is absent or of the wrong type");
  return std::move(*array);
}

}  // namespace hotrow::trainer
