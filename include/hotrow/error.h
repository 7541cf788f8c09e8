// The exceptions of hotrow. A call that throws one has changed nothing.
#pragma once

#include <stdexcept>

namespace hotrow {

/// An id or index is outside its range.
class IndexError : public std::out_of_range {
 public:
  using std::out_of_range::out_of_range;
};

/// A shape or a value breaks a rule.
class ValueError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

/// An array has the wrong element type.
class TypeError : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

}  // namespace hotrow
