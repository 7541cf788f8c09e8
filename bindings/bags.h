// Python's bags and optimiser settings, in C++.
#pragma once

#include "result.h"

namespace hotrow::bindings {

/// From a tuple of ids, offsets and weights; the last two may be None.
class BagArrays {
 public:
  BagArrays(Site& site, nb::handle bags);

  [[nodiscard]] const Array& ids() const { return ids_; }
  [[nodiscard]] const Bags& bags() const { return bags_; }

 private:
  Array ids_;
  std::optional<Array> offsets_;
  std::optional<Array> weights_;
  Bags bags_;
};

Pooling pooling(const char* op, nb::handle mode);
BagOptions bag_options(const char* op, nb::handle mode, nb::handle padding_idx);

/// From what `hotrow.optim.Optimizer._settings` returns.
Optimizer optimizer_from(const char* op, nb::handle settings);

}  // namespace hotrow::bindings
