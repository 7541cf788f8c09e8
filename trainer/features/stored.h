// A model as named arrays, which is how it is saved.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "hotrow/tables.h"
#include "trainer/features/layout.h"

namespace hotrow::trainer {

/// What a model gives out: copies, which later training does not change.
using State = std::map<std::string, SharedView>;
/// What a model is built from: contiguous arrays, borrowed until then.
using Stored = std::map<std::string, ConstView>;

/// What the arrays are for.
enum class Use : std::uint8_t {
  kServing,     ///< Scoring alone.
  kTraining,    ///< Also `inspect`, and training on more data.
  kCheckpoint,  ///< Going on, bit for bit, with the pass in hand.
};

template <class T>
void put(State& state, const std::string& name, std::vector<T> values, const Shape& shape) {
  const auto owner = std::make_shared<std::vector<T>>(std::move(values));
  state.insert_or_assign(name, SharedView{View(owner->data(), shape), owner});
}

template <class T>
void put(State& state, const std::string& name, std::vector<T> values) {
  const Shape shape{std::ssize(values)};
  put(state, name, std::move(values), shape);
}

/// An array for the caller to fill.
template <class T>
std::span<T> put_zeros(State& state, const std::string& name, std::int64_t size) {
  std::vector<T> zeros(size);
  const std::span<T> all(zeros);
  put(state, name, std::move(zeros));
  return all;
}

/// Calls `save(state, i)` for each `i` below `count`, side by side, each with a state of its own.
void save_each(State& state, std::int64_t count,
               const std::function<void(State&, std::int64_t)>& save);

const ConstView& find_array(const Stored& stored, const std::string& name, DType dtype);
void check_shape(const std::string& name, const ConstView& array, const Shape& shape);

enum class Sign : std::uint8_t { kAny, kNotNegative };
/// Refuses an array with a number that is not finite, or not of that sign.
void check_numbers(const std::string& name, const ConstView& array, Sign sign);

template <class T>
std::span<const T> get(const Stored& stored, const std::string& name) {
  const ConstView& array = find_array(stored, name, dtype_of<T>());
  return {array.as<T>(), static_cast<std::size_t>(array.size())};
}

template <class T>
std::span<const T> get(const Stored& stored, const std::string& name, const Shape& shape) {
  check_shape(name, find_array(stored, name, dtype_of<T>()), shape);
  return get<T>(stored, name);
}

}  // namespace hotrow::trainer
