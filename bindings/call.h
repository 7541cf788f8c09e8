// One call of a layer, or of mapped tables, as Python hands it over.
#pragma once

#include "bags.h"
#include "lagging.h"
#include "runtime/arena.h"
#include "tables/update.h"

namespace hotrow::bindings {

/// The fields of a call, which is a tuple. The mode and the padding are lists if each table has its
/// own. Only the layers give the last three.
struct CallField {
  static constexpr int kOp = 0;
  static constexpr int kFeatures = 1;
  static constexpr int kIds = 2;
  static constexpr int kOffsets = 3;
  static constexpr int kWeights = 4;
  static constexpr int kMode = 5;
  static constexpr int kPadding = 6;
  static constexpr int kByFrequency = 7;
  static constexpr int kIsLookup = 8;
  static constexpr int kLacksEnd = 9;
};

inline const char* op_of(nb::handle call) { return nb::cast<const char*>(call[0]); }

inline bool is_set(nb::handle call, int field) {
  return field < PyTuple_Size(call.ptr()) && PyTuple_GET_ITEM(call.ptr(), field) == Py_True;
}

struct Call {
  Call(CallDevice& device, nb::handle call, std::size_t table_count, Arena& arena)
      : op(device.op()),
        check(op),
        features(integers({device.op(), "features"}, call[CallField::kFeatures])),
        arrays(device, call, CallField::kIds, is_set(call, CallField::kLacksEnd)),
        mode(call[CallField::kMode]),
        padding(call[CallField::kPadding]),
        tables(arena.get()) {
    tables.reserve(table_count);
    if (!is_per_table()) options = bag_options(device.op(), mode, padding);
  }

  [[nodiscard]] bool is_per_table() const {
    return nb::isinstance<nb::list>(mode) && nb::isinstance<nb::list>(padding);
  }

  /// The next of the call's tables.
  void add_table(const ConstView& view, const GivenTable& given) {
    const std::size_t number = tables.size();
    BagTable& table = tables.emplace_back(checked_table(check, view));
    table.stale = given.stale();
    table.stamped = given.stamped();
    if (is_per_table()) table.options = bag_options(op, mode[number], padding[number]);
  }

  const char* op;
  Checks check;
  std::vector<std::int64_t> features;
  BagArrays arrays;
  nb::object mode;
  nb::object padding;
  BagOptions options;
  std::pmr::vector<BagTable> tables;
};

}  // namespace hotrow::bindings
