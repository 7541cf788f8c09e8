// Rows in encoded form, column by column: what is kept of the text after the one read.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace hotrow::trainer {

/// A value's code, a term's id, or the bits of a float.
using Word = std::uint32_t;

/// One word for each row, or a bag of them.
struct EncodedColumn {
  std::vector<Word> words;
  /// Empty, unless row `r` has the words from `starts[r]` up to `starts[r + 1]`.
  std::vector<std::int64_t> starts;

  [[nodiscard]] bool is_bag() const { return !starts.empty(); }
  [[nodiscard]] std::span<const Word> of_rows(std::int64_t begin, std::int64_t end) const {
    const Word* first = words.data();
    return is_bag() ? std::span(first + starts[begin], first + starts[end])
                    : std::span(first + begin, first + end);
  }
};

struct Batch {
  std::vector<double> labels;  ///< One for each row; zeros where they are not known.
  std::vector<EncodedColumn> columns;
  std::vector<float> weights = {};  ///< One for each row, or none if all rows count alike.

  [[nodiscard]] std::int64_t size() const { return std::ssize(labels); }
};

/// Some rows of a batch.
struct Slice {
  const Batch* batch;
  std::int64_t begin;
  std::int64_t end;

  [[nodiscard]] std::int64_t size() const { return end - begin; }
  [[nodiscard]] std::span<const float> weights() const {
    const std::span all(batch->weights);
    return all.empty() ? all : all.subspan(begin, size());
  }
};

}  // namespace hotrow::trainer
