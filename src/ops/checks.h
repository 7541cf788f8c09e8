// The rules that operators share. A message names the operator, argument, value and rule.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <string_view>

#include "hotrow/error.h"
#include "hotrow/sparse_rows.h"
#include "ops/operand.h"

namespace hotrow {

/// An array with the name that messages give it.
struct Argument {
  std::string_view name;
  const ConstView& view;
};

/// The checks of one operator's arguments. Each error names the operator.
class Checks {
 public:
  explicit Checks(std::string_view op) : op_(op) {}

  template <class Error = ValueError, class... Parts>
  [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) const {
    std::ostringstream message;
    message << op_ << ": ";
    (message << ... << parts);
    throw Error(message.str());
  }

  [[nodiscard]] std::string_view op() const { return op_; }
  [[nodiscard]] Subject subject(const Argument& array) const {
    return {op_, array.name, array.view.shape()};
  }

  void rank(const Argument& array, int expected) const;
  void shape(const Argument& array, const Shape& expected) const;
  /// An empty or a broadcast array needs no memory, so its extents can overflow a size in bytes.
  void extents(const Argument& array) const;
  void dtype(const Argument& array, DType expected) const;
  void dtype_in(const Argument& array, std::span<const DType> allowed) const;
  void floats(const Argument& array) const;
  /// Floats, int32 or int64.
  void summable(const Argument& array) const;
  void id_type(const Argument& ids) const;

  /// An array that is written: contiguous, aligned, and apart from all of `others`.
  void writable(const Argument& array, std::initializer_list<Argument> others) const;
  void output(const Argument& array, DType expected_dtype, const Shape& expected_shape,
              std::initializer_list<Argument> others) const;

  /// A number that is at least 0, and finite even as a float32.
  void not_negative(std::string_view name, double value) const;
  /// A finite number above 0.
  void positive(std::string_view name, double value) const;
  /// A count that is at least 0.
  void extent(std::string_view name, std::int64_t value) const;
  /// A number of steps, with room to go on.
  void step(std::string_view name, std::int64_t value) const;
  /// 8 or 4.
  [[nodiscard]] int bits(std::int64_t bits) const;
  /// The table that each feature reads.
  void features(Ids features, std::int64_t tables) const;
  /// Returns `dim` counted from the front.
  [[nodiscard]] int dim(std::int64_t dim, const Argument& array) const;
  /// Returns the row, or `kNoId`.
  [[nodiscard]] std::int64_t padding(std::optional<std::int64_t> padding_idx,
                                     std::int64_t rows) const;

  /// Returns the ids as int64. `dim` is the dimension that they index, if not a table's rows.
  [[nodiscard]] Operand ids_below(const Backend& device, const Argument& ids, std::int64_t limit,
                                  int dim = -1) const;
  /// Checks all but the element type of the values, and returns the rows as int64.
  [[nodiscard]] Operand sparse_rows(const Backend& device, const SparseRows& sparse) const;

  /// Returns a bound on the sizes in a contiguous float array.
  double finite(const Backend& device, const Argument& values) const;

 private:
  std::string_view op_;
};

}  // namespace hotrow
