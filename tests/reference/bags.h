// Bags and optimisers as plain loops, written for reading. Nothing here comes from the library.
#pragma once

#include <string>

#include "reference/reference.h"

namespace reference {

/// `mode` is "sum", "mean" or "max". `weights` has a factor for each id.
struct Bags {
  Ids ids, offsets;
  Values weights;
  std::string mode;
  int64_t padding = -1;
};

struct Pooled {
  Values out, table_grad, weights_grad;
};

/// The result and both gradients, for the result's gradient `grad`.
inline Pooled embedding_bag(const Values& table, int64_t width, const Bags& bags,
                            const Values& grad) {
  Pooled pooled{Values(grad.size()), Values(table.size()), Values(bags.ids.size())};
  for (int64_t bag = 0; bag + 1 < std::ssize(bags.offsets); ++bag) {
    Ids entries;
    for (int64_t p = bags.offsets[bag]; p < bags.offsets[bag + 1]; ++p) {
      if (bags.ids[p] != bags.padding) entries.push_back(p);
    }
    for (int64_t j = 0; j < width && !entries.empty(); ++j) {
      const auto cell = [&](int64_t p) { return (bags.ids[p] * width) + j; };
      const int64_t winner = std::ranges::max(entries, {}, [&](auto p) { return table[cell(p)]; });
      for (const int64_t p : entries) {
        double share = bags.weights[p];
        if (bags.mode == "mean") share = 1 / static_cast<double>(entries.size());
        if (bags.mode == "max") share = p == winner ? 1 : 0;
        pooled.out[(bag * width) + j] += share * table[cell(p)];
        pooled.table_grad[cell(p)] += share * grad[(bag * width) + j];
        pooled.weights_grad[p] += table[cell(p)] * grad[(bag * width) + j];
      }
    }
  }
  return pooled;
}

/// The first step of a row `w` from zero moments, with Adam's usual betas.
inline Values first_step(const std::string& rule, Values w, Values g, double lr, double eps,
                         double decay) {
  double mean_square = 0;
  for (std::size_t j = 0; j < w.size(); ++j) {
    if (rule != "adam") g[j] += decay * w[j];
    mean_square += g[j] * g[j] / static_cast<double>(w.size());
  }
  for (std::size_t j = 0; j < w.size(); ++j) {
    double step = g[j];
    if (rule == "adagrad") step /= std::abs(g[j]) + eps;
    if (rule == "rowwise_adagrad") step /= std::sqrt(mean_square) + eps;
    if (rule == "adam")
      step = (step / (std::abs(g[j]) + (eps / std::sqrt(0.001)))) + (decay * w[j]);
    w[j] -= lr * step;
  }
  return w;
}

}  // namespace reference
