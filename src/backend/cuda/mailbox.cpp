#include "backend/cuda/mailbox.h"

#include <atomic>
#include <mutex>

#include "backend/cuda/api.h"

namespace hotrow::cuda {

Reporter::Reporter(int device_index, const Subject& subject)
    : box(&Pinned<Mailbox>::of(device_index)) {
  static std::atomic<std::uint32_t> checks{0};
  order = checks++;
  subject.op.copy(label.op, sizeof(label.op) - 1);
  subject.name.copy(label.name, sizeof(label.name) - 1);
  const bool fits = subject.shape.rank() <= Label::kMostRank;
  const Shape shape = fits ? subject.shape : Shape{subject.shape.size()};
  label.rank = shape.rank();
  std::ranges::copy(shape, label.extents);
}

bool has_fault(int device_index) { return Pinned<Mailbox>::of(device_index).has_fault != 0; }

void raise_fault(int device_index, cudaStream_t stream, std::string_view note) {
  static std::mutex collecting;
  check(cudaStreamSynchronize(stream));
  const std::scoped_lock lock(collecting);
  Mailbox& box = Pinned<Mailbox>::of(device_index);
  if (box.has_fault == 0) return;
  collect_fault(box, stream);
  check(cudaStreamSynchronize(stream));
  const auto [label, fault] = box.collected;
  raise({label.op, label.name, Shape(std::span(label.extents, label.rank))}, fault, note);
}

std::vector<int> devices_with_mailboxes() { return Pinned<Mailbox>::devices(); }

}  // namespace hotrow::cuda
