// The words for a fault in the data, whichever device found it.
#pragma once

#include <string_view>

#include "common/fault.h"
#include "hotrow/shape.h"

namespace hotrow {

/// The operator and the argument that are being checked.
struct Subject {
  std::string_view op;
  std::string_view name;
  const Shape& shape;
};

/// Throws the exception that goes with the fault. `note` ends the message.
[[noreturn]] void raise(const Subject& subject, const Fault& fault, std::string_view note = {});

}  // namespace hotrow
