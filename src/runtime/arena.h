// Memory for the lists of one call.
#pragma once

#include <array>
#include <cstddef>
#include <memory_resource>

namespace hotrow {

/// It starts on the stack, and is freed all at once. A view takes a kilobyte, and the heap is slow
/// enough with blocks of that size to show in a call on a few ids.
class Arena {
 public:
  Arena() {}  // NOLINT(*-member-init, *-use-equals-default): the bytes are left unset

  std::pmr::memory_resource* get() { return &resource_; }

 private:
  std::array<std::byte, 8192> first_;
  std::pmr::monotonic_buffer_resource resource_{first_.data(), first_.size()};
};

}  // namespace hotrow
