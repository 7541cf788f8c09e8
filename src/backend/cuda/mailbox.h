// Where a GPU leaves a fault for the host: pinned memory, which the host reads without waiting.
#pragma once

#include <vector>

#include "backend/fault.h"

namespace hotrow::cuda {

/// A `Subject` that points to nothing, so that it is still good when a CUDA graph is replayed.
struct Label {
  static constexpr int kMostRank = 8;

  char op[64];
  char name[16];
  int rank;  ///< 1 for an array of more dimensions, whose positions are then flat
  std::int64_t extents[kMostRank];
};

Label label_of(const Subject& subject);

/// Holds one fault while `posted` is ahead of `taken`. Others are dropped until then.
struct Mailbox {
  unsigned claimed;  ///< Settles which of the device's threads may post
  volatile unsigned posted;
  volatile unsigned taken;  ///< The one field that the host writes
  Label label;
  Fault fault;
};

/// The mailbox of a GPU, which must be the current one. It is made at the first use.
Mailbox* mailbox_of(int device_index);

bool is_posted(int device_index);

/// Throws the fault in the GPU's mailbox, if there is one, and empties that.
void raise_posted(int device_index, std::string_view note);

/// The GPUs on which data has been checked.
std::vector<int> devices_with_mailboxes();

}  // namespace hotrow::cuda
