// A call's scratch memory on a GPU.
#pragma once

#include "backend/arguments.h"
#include "hotrow/context.h"

namespace hotrow::cuda {

/// Cuts a call's scratch out of one block, since each block costs a call to an allocator, often
/// through Python. If the call asks for more than it announced, further blocks are taken.
///
/// With `HOTROW_CUDA_SEPARATE_SCRATCH` set, each request is a block of its exact size, so that a
/// memory checker can see an overrun.
class Arena {
 public:
  explicit Arena(const Context& context) : context_(context) {}

  void expect(const ScratchNeeds& needs);

  /// Aligned to 256 bytes.
  std::byte* take(std::int64_t bytes);
  /// For a multiple of 16 bytes. Within a block these follow each other, so one copy can fill many.
  std::byte* take_next(std::int64_t bytes);

 private:
  void make_room(std::int64_t bytes);
  std::byte* new_block(std::int64_t bytes);

  const Context& context_;
  ScratchNeeds expected_;
  std::vector<Memory> blocks_;
  std::span<std::byte> spare_;
};

}  // namespace hotrow::cuda
