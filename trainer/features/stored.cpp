#include "trainer/features/stored.h"

#include <cmath>

#include "hotrow/context.h"
#include "hotrow/error.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {

void save_each(State& state, std::int64_t count,
               const std::function<void(State&, std::int64_t)>& save) {
  std::vector<State> parts(count);
  parallel_tasks(count, get_num_threads(), [&](std::int64_t i, int) { save(parts[i], i); });
  for (State& part : parts) state.merge(part);
}

const ConstView& find_array(const Stored& stored, const std::string& name, DType dtype) {
  const auto found = stored.find(name);
  if (found == stored.end() || found->second.dtype() != dtype) {
    throw ValueError("the array '" + name + "' is absent or of the wrong type");
  }
  return found->second;
}

void check_shape(const std::string& name, const ConstView& array, const Shape& shape) {
  if (array.shape() == shape) return;
  throw ValueError("the array '" + name + "' has the shape " + to_string(array.shape()) +
                   ", but the columns need " + to_string(shape));
}

void check_numbers(const std::string& name, const ConstView& array, Sign sign) {
  const auto check = [&](const auto* numbers) {
    for (const auto number : std::span(numbers, array.size())) {
      if (!std::isfinite(number)) {
        throw ValueError("the array '" + name + "' holds a number that is not finite");
      }
      if (sign == Sign::kNotNegative && number < 0) {
        throw ValueError("the array '" + name + "' holds a negative number");
      }
    }
  };
  if (array.dtype() == DType::kFloat32) check(array.as<float>());
  if (array.dtype() == DType::kFloat64) check(array.as<double>());
  if (array.dtype() == DType::kInt64) check(array.as<std::int64_t>());
}

}  // namespace hotrow::trainer
