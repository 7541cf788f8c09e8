// The fuzz targets. Each aborts on a fault, and otherwise says whether its input was accepted.
//
// A file in findings/NAME/ is a series of that target's choices. Add new choices after the old
// ones, or those files will mean something else.
#pragma once

#include <array>

#include "input.h"

namespace hotrow::fuzz {

bool records(Input& input);
bool cells(Input& input);
bool batches(Input& input);
bool model(Input& input);
bool operators(Input& input);
bool bags(Input& input);
bool tables(Input& input);
bool vocabulary(Input& input);
bool disk_folder(Input& input);

struct Target {
  std::string_view name;
  bool (*run)(Input&);
  int burst;  ///< The generated inputs that a replay tries: about a second's worth.
};

inline constexpr std::array kTargets{
    Target{"records", records, 1000},     Target{"cells", cells, 1000},
    Target{"batches", batches, 500},      Target{"model", model, 100},
    Target{"operators", operators, 2000}, Target{"bags", bags, 1000},
    Target{"tables", tables, 300},        Target{"vocabulary", vocabulary, 500},
    Target{"disk", disk_folder, 150}};

}  // namespace hotrow::fuzz
