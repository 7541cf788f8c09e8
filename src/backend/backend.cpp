#include "backend/backend.h"

#include <algorithm>

#include "backend/cpu/backend.h"
#include "backend/cuda/devices.h"

namespace hotrow {

const Backend& host_backend() {
  static const cpu::CpuBackend backend;
  return backend;
}

std::unique_ptr<const Backend> backend_for(const Context& context) {
  if (context.device == Device::kCuda) return cuda::open(context);
  return std::make_unique<cpu::CpuBackend>();
}

std::unique_ptr<const Backend> start_forward(const Context& context) {
  auto device = backend_for(context);
  if (context.device == Device::kCuda) cuda::raise_recorded(context);
  return device;
}

Update TableUpdate::guarded_update() const {
  bool squares = update.clip_ratio > 0;
  Rules::visit(update.rule, [&](auto rule) { squares |= rule.kRowwise || rule.kMoments > 0; });
  Update guarded = update;
  guarded.saturates = squares && largest_sum() > kLargestGradient;
  return guarded;
}

bool share_memory(std::span<const TableUpdate> tables) {
  std::vector<std::pair<std::uintptr_t, std::uintptr_t>> spans;
  for (const TableUpdate& job : tables) {
    const auto begin = reinterpret_cast<std::uintptr_t>(job.weights);
    spans.emplace_back(begin,
                       begin + (job.height * job.gradient.addends.width * size_of(job.dtype)));
  }
  std::ranges::sort(spans);
  const auto meet = [](const auto& a, const auto& b) { return b.first < a.second; };
  return std::ranges::adjacent_find(spans, meet) != spans.end();
}

}  // namespace hotrow
