// The operators as plain loops, written for reading. Nothing here comes from the library.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

namespace reference {

using std::int64_t;
using Values = std::vector<double>;
using Ids = std::vector<int64_t>;

/// An array read as `[outer, size, inner]`, around the dimension that is indexed.
struct Split {
  int64_t outer, size, inner;
};

template <class T>
std::vector<T> index_select(const std::vector<T>& x, Split split, const Ids& index) {
  std::vector<T> out;
  for (int64_t o = 0; o < split.outer; ++o) {
    for (const int64_t i : index) {
      const auto slice = x.begin() + (((o * split.size) + i) * split.inner);
      out.insert(out.end(), slice, slice + split.inner);
    }
  }
  return out;
}

/// Adds in the order given, rounding each step to `Sum`.
template <class Sum>
Values index_add(Values target, Split split, const Ids& index, const Values& source) {
  auto next = source.begin();
  for (int64_t o = 0; o < split.outer; ++o) {
    for (const int64_t i : index) {
      for (int64_t j = 0; j < split.inner; ++j) {
        double& sum = target[(((o * split.size) + i) * split.inner) + j];
        sum = static_cast<Sum>(sum) + static_cast<Sum>(*next++);
      }
    }
  }
  return target;
}

/// A gradient's sums: each row's terms in pieces of 1,024, and then the pieces.
template <class Sum>
Values sum_in_pieces(Split split, const Ids& index, const Values& source) {
  Values total(split.outer * split.size * split.inner);
  Values piece = total;
  auto next = source.begin();
  for (int64_t o = 0; o < split.outer; ++o) {
    Ids seen(split.size);
    for (const int64_t i : index) {
      const bool is_full = ++seen[i] % 1024 == 0;
      for (int64_t j = 0, at = ((o * split.size) + i) * split.inner; j < split.inner; ++j, ++at) {
        piece[at] = static_cast<Sum>(piece[at]) + static_cast<Sum>(*next++);
        if (!is_full) continue;
        total[at] = static_cast<Sum>(total[at]) + static_cast<Sum>(piece[at]);
        piece[at] = 0;
      }
    }
  }
  for (std::size_t at = 0; at < total.size(); ++at) {
    total[at] = static_cast<Sum>(total[at]) + static_cast<Sum>(piece[at]);
  }
  return total;
}

inline void rowwise_counter(Ids& prev_iter, Values& counter, const Ids& indices, int64_t iteration,
                            double halflife) {
  if (halflife <= 0) return;
  for (const int64_t i : indices) {
    const long double gap = std::max(0.0L, static_cast<long double>(iteration) - prev_iter[i]);
    counter[i] = 1 + (counter[i] * std::exp2(static_cast<double>(-gap / halflife)));
    prev_iter[i] = std::max(iteration, prev_iter[i]);
  }
}

inline Ids ngram(const Values& features, int64_t width, const Ids& columns,
                 const std::vector<Ids>& vocabularies) {
  Ids ids(features.size() / width);
  for (int64_t k = std::ssize(columns) - 1; k >= 0; --k) {
    std::map<int64_t, int64_t> positions;
    for (int64_t p = 0; p < std::ssize(vocabularies[k]); ++p) positions[vocabularies[k][p]] = p;
    for (int64_t row = 0; row < std::ssize(ids); ++row) {
      const double value = std::round(features[(row * width) + columns[k]]);
      const bool listed =
          value >= -0x1p63 && value < 0x1p63 && positions.contains(static_cast<int64_t>(value));
      ids[row] *= std::ssize(vocabularies[k]);
      ids[row] += listed ? positions[static_cast<int64_t>(value)] : 0;
    }
  }
  return ids;
}

/// The row-major positions that the greedy rule picks in one slice.
inline Ids greedy_cells(const Values& slice, int64_t rows, int64_t columns) {
  Ids order(slice.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t cell) {
    const bool is_nan = std::isnan(slice[cell]);
    return std::tuple(is_nan, is_nan ? 0.0 : -slice[cell], cell);
  });
  std::vector<bool> row_taken(rows);
  std::vector<bool> column_taken(columns);
  Ids picked;
  for (const int64_t cell : order) {
    if (row_taken[cell / columns] || column_taken[cell % columns]) continue;
    row_taken[cell / columns] = column_taken[cell % columns] = true;
    picked.push_back(cell);
  }
  return picked;
}

inline Values similarity_focus(const Values& x, const Ids& shape, int64_t axis,
                               const Ids& indexes) {
  const Ids strides{shape[1] * shape[2] * shape[3], shape[2] * shape[3], shape[3], 1};
  const int64_t down = axis == 1 ? 2 : 1;
  const int64_t across = axis == 3 ? 2 : 3;
  const auto position = [&](int64_t item, int64_t index, int64_t cell) {
    return (item * strides[0]) + (index * strides[axis]) + (cell / shape[across] * strides[down]) +
           (cell % shape[across] * strides[across]);
  };
  Values mask(x.size());
  Values slice(shape[down] * shape[across]);
  for (int64_t item = 0; item < shape[0]; ++item) {
    for (const int64_t index : indexes) {
      for (int64_t c = 0; c < std::ssize(slice); ++c) slice[c] = x[position(item, index, c)];
      for (const int64_t cell : greedy_cells(slice, shape[down], shape[across])) {
        for (int64_t i = 0; i < shape[axis]; ++i) mask[position(item, i, cell)] = 1;
      }
    }
  }
  return mask;
}

/// `decay` holds `weight_decay * f` for each row of the table.
inline void rowwise_adagrad(Values& table, Values& moment, const Ids& rows, const Values& grad,
                            const Values& decay, double lr, double eps) {
  const int64_t height = std::ssize(moment);
  const int64_t width = std::ssize(table) / height;
  Values g = index_add<double>(Values(table.size()), {1, height, width}, rows, grad);
  std::vector<bool> touched(height);
  for (const int64_t row : rows) touched[row] = true;
  for (int64_t row = 0; row < height; ++row) {
    if (!touched[row]) continue;
    for (int64_t j = row * width; j < (row + 1) * width; ++j) {
      g[j] += decay[row] * table[j];
      moment[row] += g[j] * g[j] / static_cast<double>(width);
    }
    for (int64_t j = row * width; j < (row + 1) * width; ++j) {
      table[j] -= lr * g[j] / (std::sqrt(moment[row]) + eps);
    }
  }
}

}  // namespace reference
