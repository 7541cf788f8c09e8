// The sum of one hot row, shared among threads.
#pragma once

#include <atomic>

#include "backend/cpu/backend.h"

namespace hotrow::cpu {

/// Any thread may sum any piece of the row's addends. The pieces are those of `kPieceAddends`, so
/// the bits are the ones that a single owner would get.
class LongSum {
 public:
  /// Addends of 16 bits have no kernel that leaves their sums unrounded.
  static bool can_share(const Addends& addends) { return size_of(addends.dtype) >= 4; }

  LongSum(const Addends& addends, std::int64_t row, std::int64_t count);

  [[nodiscard]] std::int64_t pieces() const { return (count_ + kPieceAddends - 1) / kPieceAddends; }
  [[nodiscard]] std::int64_t size_of_piece(std::int64_t piece) const {
    return std::min(kPieceAddends, count_ - (piece * kPieceAddends));
  }

  /// `listed` has the piece's entries, and says how to read them. True for the last to finish.
  bool sum_piece(std::int64_t piece, Groups listed);

  /// The row and its whole sum, as a gradient of one addend.
  [[nodiscard]] Groups group() const;
  [[nodiscard]] Addends total() const;

 private:
  Addends addends_;
  std::int64_t row_;
  std::int64_t count_;
  Buffer sums_;
  Scratch<double> times_;
  std::atomic<std::int64_t> unfinished_;
};

}  // namespace hotrow::cpu
