// Python's bags and optimiser settings, in C++.
#pragma once

#include "result.h"

namespace hotrow::bindings {

/// From the ids, offsets and weights at `first` in a tuple; the last two may be None.
class BagArrays {
 public:
  /// On the host, offsets may lack their last entry, as torch's do. They are then copied.
  BagArrays(CallDevice& device, nb::handle bags, int first = 0, bool lacks_end = false);

  [[nodiscard]] const Array& ids() const { return ids_; }
  [[nodiscard]] const std::optional<Array>& offsets() const { return offsets_; }
  [[nodiscard]] const Bags& bags() const { return bags_; }

 private:
  Array ids_;
  std::optional<Array> offsets_;
  std::optional<Array> weights_;
  Bags bags_;
};

DType float_named(const char* op, const std::string& name);
Pooling pooling(const char* op, nb::handle mode);
BagOptions bag_options(const char* op, nb::handle mode, nb::handle padding_idx);

/// From what `hotrow.optim.Optimizer._settings` returns.
Optimizer optimizer_from(const char* op, nb::handle settings);

/// The arguments that `Tables` and `DiskTables` share.
std::vector<TableSize> table_sizes(const char* op, nb::handle listed);
TablesOptions tables_options(const char* op, std::span<const TableSize> sizes, nb::handle settings,
                             nb::handle given);

}  // namespace hotrow::bindings
