#include "backend/fault.h"

#include <cmath>
#include <sstream>

#include "hotrow/error.h"

namespace hotrow {
namespace {

/// Such as "ids[2, 0]", for the element at a flat position.
std::string element_name(const Subject& subject, std::int64_t position) {
  if (subject.shape.rank() == 0) return std::string(subject.name);
  Shape index = subject.shape;
  for (int d = index.rank() - 1; d >= 0; --d) {
    index[d] = position % subject.shape[d];
    position /= subject.shape[d];
  }
  return std::string(subject.name) + to_string(index);
}

void describe(std::ostream& out, const IdLimit& limit) {
  if (limit.dim >= 0) {
    out << "dimension " << limit.dim << " has size " << limit.size;
    return;
  }
  out << (limit.table < 0 ? "the table" : "table " + std::to_string(limit.table)) << " has "
      << limit.size << (limit.size == 1 ? " row" : " rows");
}

void describe(std::ostream& out, const Subject& subject, const Fault& fault) {
  using enum Fault::Kind;
  if (fault.kind != kSum) out << element_name(subject, fault.position) << " is ";
  switch (fault.kind) {
    case kId:
      describe(out << fault.value << ", but ", fault.limit);
      break;
    case kFirstOffset:
      out << fault.value << ", but must be 0";
      break;
    case kFallingOffset:
      out << fault.value << " after " << fault.limit.size << ", but offsets must never fall";
      break;
    case kLastOffset:
      out << fault.value << ", but the last offset must be the number of ids, " << fault.limit.size;
      break;
    case kMagnitude:
      out << (std::isnan(fault.real) ? std::abs(fault.real) : fault.real) << ", but must be ";
      if (std::isfinite(fault.real)) {
        out << "from " << -fault.largest << " to " << fault.largest;
      } else {
        out << "finite";
      }
      break;
    case kSum:
      out << "the gradients of row " << fault.position << " add up past the range of float"
          << fault.value << ", but their sum must be finite";
      break;
  }
}

}  // namespace

void raise(const Subject& subject, const Fault& fault, std::string_view note) {
  std::ostringstream message;
  describe(message << subject.op << ": ", subject, fault);
  message << note;
  if (fault.kind == Fault::Kind::kId) throw IndexError(message.str());
  throw ValueError(message.str());
}

}  // namespace hotrow
