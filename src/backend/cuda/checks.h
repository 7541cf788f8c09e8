// The checks of a call's data, on a GPU.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "backend/backend.h"
#include "backend/cuda/mailbox.h"

namespace hotrow::cuda {

class CudaBackend;

/// A float array whose values must be no larger than `limit`.
struct MagnitudeCheck {
  const std::byte* values;
  DType dtype;
  std::int64_t count;
  double limit;
  Reporter reporter;
};

/// Checks that were asked for and have not run. A launch for each would cost more than most calls'
/// work, so a kernel that reads the data anyway adopts its check. In strict mode none is pending:
/// each runs at once.
class PendingChecks {
 public:
  explicit PendingChecks(const CudaBackend& device) : device_(device) {}

  /// `run` launches the check by itself.
  void add_ids(const std::int64_t* ids, std::int64_t limit, const Reporter& reporter,
               std::function<void()> run);
  void add_offsets(Ids offsets, std::int64_t id_count, const Reporter& reporter);
  void add_magnitudes(const MagnitudeCheck& check);

  /// The caller's kernel must report each bad id to the result. Without a `limit`, any matches.
  Reporter adopt_ids(const std::int64_t* ids, std::optional<std::int64_t> limit = {});

  /// Launches the check of these offsets, if it is pending. Returns null, or where the device keeps
  /// whether they are bad.
  const int* screen_offsets(Ids offsets, std::int64_t id_count);

  /// For a kernel that reports sums that are not finite. Call the result after it: it looks for the
  /// value that was the cause, and reads nothing unless there was a fault.
  std::function<void()> adopt_magnitudes();

  /// Launches all that nothing has adopted.
  void run();

 private:
  struct IdCheck {
    const std::int64_t* ids;
    std::int64_t limit;
    Reporter reporter;
    std::function<void()> run;
  };
  struct OffsetCheck {
    Ids offsets;
    std::int64_t id_count;
    Reporter reporter;
    const int* is_bad = nullptr;  ///< Once it was launched
  };

  const int* screen(OffsetCheck& check);
  void settle_if_strict();

  const CudaBackend& device_;
  std::list<IdCheck> ids_;
  std::vector<OffsetCheck> offsets_;
  std::vector<MagnitudeCheck> magnitudes_;
};

}  // namespace hotrow::cuda
