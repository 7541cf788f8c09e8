// What a model gets wrong on a sample, and which crosses would explain it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "trainer/features/pass.h"
#include "trainer/model/model.h"

namespace hotrow::trainer {

/// How far the errors of rows that share a cell agree. It leaves out each row's agreement with
/// itself, so a cross of noise gains about 0 however many cells it has.
struct Gain {
  double gain = 0;    ///< In units of the summed loss.
  double spread = 0;  ///< The standard deviation that noise would give it.
  std::int64_t cells = 0;
};

/// A model's errors on a sample, by the ids of some terms.
class Residuals {
 public:
  /// Keeps the ids of the named terms. `shrink` is added to the curvature of each cell.
  Residuals(const Model& model, Pass& sample, const std::vector<std::string>& terms, double shrink);

  /// A term that is paired with itself gains what its own weights would.
  [[nodiscard]] std::vector<Gain> gains(const CrossSpecs& pairs) const;

 private:
  struct Grouping {
    std::vector<Word> order;   ///< The sample's rows, group by group.
    std::vector<Word> starts;  ///< Of each group in `order`, and then the end.
    std::vector<Word> groups;  ///< Of each row.
  };

  static Grouping group(const std::vector<Word>& ids);

  struct Error {
    float gradient;
    float curvature;
  };

  void standardize(bool is_amount, std::span<const float> weights);
  [[nodiscard]] Gain gain(std::span<const Error> errors, const Grouping& first,
                          const Grouping& second) const;

  float shrink_;
  /// For each row: one list, or with many classes, one for each of the commonest.
  std::vector<std::vector<Error>> errors_;
  std::map<std::string, Grouping> groupings_;
};

}  // namespace hotrow::trainer
