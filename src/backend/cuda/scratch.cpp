#include "backend/cuda/scratch.h"

#include <cstdlib>
#include <utility>

#include "backend/cuda/api.h"
#include "runtime/memory.h"

namespace hotrow::cuda {
namespace {

constexpr std::int64_t kAlignment = 256;

bool keeps_requests_apart() {
  static const bool apart = std::getenv("HOTROW_CUDA_SEPARATE_SCRATCH") != nullptr;
  return apart;
}

/// Enough for all that the kernels take beside the operator's own copies.
double bound_on(const ScratchNeeds& needs) {
  constexpr double kEachCall = 64 << 10;  // The sort's counters, and a few lists
  constexpr double kEachTable = 2 << 10;  // Its descriptions, and the padding of its copies
  constexpr double kEachId = 48;          // Two keys and values, an offset, a scale and a rank
  const double partial_sums = needs.row_bytes / 31;  // A row for 32 ids, one for 32 of those, ...
  return kEachCall + needs.bytes + (needs.tables * kEachTable) +
         (needs.grouped_ids * (kEachId + partial_sums));
}

}  // namespace

void Arena::expect(const ScratchNeeds& needs) {
  expected_.bytes += needs.bytes;
  expected_.tables += needs.tables;
  // More are refused, which must not look like a lack of memory.
  if (needs.grouped_ids < 0x1p31) expected_.grouped_ids += needs.grouped_ids;
  expected_.row_bytes = std::max(expected_.row_bytes, needs.row_bytes);
}

std::byte* Arena::take(std::int64_t bytes) {
  if (bytes == 0) return nullptr;
  if (keeps_requests_apart()) return new_block(bytes);
  make_room(round_up(bytes, kAlignment));
  spare_ = spare_.first(spare_.size() - round_up(bytes, kAlignment));
  return spare_.data() + spare_.size();
}

std::byte* Arena::take_next(std::int64_t bytes) {
  if (keeps_requests_apart()) return new_block(bytes);
  make_room(bytes);
  return std::exchange(spare_, spare_.subspan(bytes)).data();
}

void Arena::make_room(std::int64_t bytes) {
  if (bytes <= std::ssize(spare_)) return;
  const double bound =
      std::min(bound_on(std::exchange(expected_, {})), static_cast<double>(kLargestBlock));
  const std::int64_t size = round_up(std::max(bytes, static_cast<std::int64_t>(bound)), kAlignment);
  spare_ = {new_block(size), static_cast<std::size_t>(size)};
}

std::byte* Arena::new_block(std::int64_t bytes) {
  if (context_.workspace != nullptr) {
    return static_cast<std::byte*>(context_.workspace->allocate(bytes));
  }
  auto* stream = static_cast<cudaStream_t>(context_.stream);
  void* data = nullptr;
  check(cudaMallocAsync(&data, bytes, stream));
  const auto release = [stream](void* owned) { static_cast<void>(cudaFreeAsync(owned, stream)); };
  return blocks_.emplace_back(Memory(static_cast<std::byte*>(data), release)).get();
}

}  // namespace hotrow::cuda
