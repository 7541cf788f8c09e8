// A model as named arrays, which is how it is saved.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hotrow/tables.h"
#include "hotrow/vocabulary.h"

namespace hotrow::trainer {

/// What a model gives out. Tables are not copied.
using State = std::map<std::string, SharedView>;
/// What a model is built from: contiguous arrays, borrowed until then.
using Stored = std::map<std::string, ConstView>;

template <class T>
void put(State& state, const std::string& name, std::vector<T> values) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  state.insert_or_assign(name, SharedView{View(*owner), owner});
}

const ConstView& find_array(const Stored& stored, const std::string& name, DType dtype);
const ConstView& check_array(const Stored& stored, const std::string& name, DType dtype,
                             const Shape& shape);

template <class T>
std::span<const T> get(const Stored& stored, const std::string& name) {
  const ConstView& array = find_array(stored, name, dtype_of<T>());
  return {array.as<T>(), static_cast<std::size_t>(array.size())};
}

/// Keeps the keys and their counts, but not their steps, which depend on how the file was cut up.
void put_vocabulary(State& state, const std::string& prefix, const Vocabulary& vocabulary);
Vocabulary get_vocabulary(const Stored& stored, const std::string& prefix);

}  // namespace hotrow::trainer
