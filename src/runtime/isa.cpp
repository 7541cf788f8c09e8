#include "runtime/isa.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>

#include "hotrow/context.h"
#include "hotrow/error.h"

namespace hotrow {
namespace {

constexpr std::array<std::string_view, 3> kNames{"baseline", "avx2", "avx512"};

Isa supported() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi2")) {
    return Isa::kBaseline;
  }
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512cd") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

Isa allowed() {
  const char* name = std::getenv("HOTROW_ISA");  // NOLINT(concurrency-mt-unsafe)
  if (name == nullptr || *name == '\0') return Isa::kAvx512;
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) {
    throw ValueError("HOTROW_ISA is '" + std::string(name) +
                     "', but must be baseline, avx2 or avx512");
  }
  return static_cast<Isa>(found - kNames.begin());
}

}  // namespace

Isa chosen_isa() {
  static const Isa isa = std::min(supported(), allowed());
  return isa;
}

bool streaming_pays() {
#ifdef __x86_64__
  // On Skylake servers they measured a third slower than prefetching the output.
  return !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake") &&
         !__builtin_cpu_is("cooperlake");
#else
  return false;
#endif
}

std::string_view instruction_set() { return kNames.at(static_cast<std::size_t>(chosen_isa())); }

}  // namespace hotrow
