#include "hotrow/dtype.h"

#include <array>

namespace hotrow {
namespace {

struct Facts {
  std::string_view name;
  std::int64_t size;
};

constexpr std::array<Facts, 20> kFacts{{
    {"bool", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"uint8", 1},
    {"uint16", 2},
    {"uint32", 4},
    {"uint64", 8},
    {"float16", 2},
    {"bfloat16", 2},
    {"float32", 4},
    {"float64", 8},
    {"complex64", 8},
    {"complex128", 16},
    {"an opaque 1-byte type", 1},
    {"an opaque or byte-swapped 2-byte type", 2},
    {"an opaque or byte-swapped 4-byte type", 4},
    {"an opaque or byte-swapped 8-byte type", 8},
    {"an opaque or byte-swapped 16-byte type", 16},
}};

}  // namespace

std::int64_t size_of(DType dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).size; }

std::string_view name_of(DType dtype) { return kFacts.at(static_cast<std::size_t>(dtype)).name; }

}  // namespace hotrow
