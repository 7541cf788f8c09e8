// Random bags, for the reference and for the library.
#pragma once

#include "reference/bags.h"
#include "support.h"

namespace hotrow::test {

struct Way {
  Pooling mode;
  const char* name;
  bool weighted;
};

inline constexpr std::array kWays{Way{Pooling::kSum, "sum", false}, Way{Pooling::kSum, "sum", true},
                                  Way{Pooling::kMean, "mean", false},
                                  Way{Pooling::kMax, "max", false}};

/// Holds the same bags twice: plain, and in guarded arrays of any type and alignment.
class RandomBags {
 public:
  RandomBags(Random& random, const Way& way, int64_t count, int64_t rows, int64_t longest = 6)
      : RandomBags(random, way, count, rows, longest, kFloats.at(random.below(4))) {}

  operator Bags() const {
    return {ids_, offsets_, weighted_ ? std::optional<ConstView>(weights_) : std::nullopt};
  }
  [[nodiscard]] Bags unweighted() const { return {ids_, offsets_}; }
  [[nodiscard]] reference::Bags plain(int64_t padding = -1) const {
    reference::Bags bags = plain_;
    bags.padding = padding;
    return bags;
  }

 private:
  RandomBags(Random& random, const Way& way, int64_t count, int64_t rows, int64_t longest,
             DType weight_type)
      : plain_(draw(random, way, count, rows, longest)),
        ids_(random.id_array(plain_.ids)),
        offsets_(random.id_array(plain_.offsets)),
        weights_(weight_type, {std::ssize(plain_.ids)}, plain_.weights,
                 random.below(2) * random.below(64)),
        weighted_(way.weighted) {}

  static reference::Bags draw(Random& random, const Way& way, int64_t count, int64_t rows,
                              int64_t longest) {
    Ids offsets{0};
    for (const int64_t length : random.ids(count, longest + 1))
      offsets.push_back(offsets.back() + length);
    Values weights(offsets.back(), 1);
    if (way.weighted) {
      for (double& weight : weights) weight = static_cast<double>(random.below(17) - 8) / 8;
    }
    return {random.ids(offsets.back(), rows), offsets, weights, way.name};
  }

  reference::Bags plain_;
  Array ids_, offsets_, weights_;
  bool weighted_;
};

}  // namespace hotrow::test
