// The methods of three operators that Caffe2 and Paddle no longer ship, as peers to measure
// against, written from their descriptions; the standard hash map; and the loops that measure
// the memory and the file system themselves.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <map>
#include <numbers>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

using std::int64_t;
using Positions = std::vector<std::map<int64_t, int64_t>>;
using IntegerMap = std::unordered_map<int64_t, int64_t>;

// Finds a view without making a string of it.
struct StringHash : std::hash<std::string_view> {
  using is_transparent = void;  // NOLINT(readability-identifier-naming)
};
using StringMap = std::unordered_map<std::string, int64_t, StringHash, std::equal_to<>>;

// From Python's stable interface, which the process that loads this file provides.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" void* PyList_GetItem(void* list, std::ptrdiff_t index);
extern "C" const char* PyUnicode_AsUTF8AndSize(void* string, std::ptrdiff_t* size);
// NOLINTEND(readability-identifier-naming)

namespace {

std::vector<std::string_view> views_of(void* list, int64_t count) {
  std::vector<std::string_view> views(count);
  for (int64_t i = 0; i < count; ++i) {
    std::ptrdiff_t size = 0;
    const char* text = PyUnicode_AsUTF8AndSize(PyList_GetItem(list, i), &size);
    views[i] = std::string_view(text, size);
  }
  return views;
}

template <class Map, class Key>
Map* number_keys(const Key* keys, int64_t count) {
  auto* map = new Map();
  map->reserve(2 * count);  // short chains
  for (int64_t i = 0; i < count; ++i) map->emplace(keys[i], i + 1);
  return map;
}

template <class Map, class Key>
void find_keys(const Map& map, const Key* keys, int64_t count, int64_t* out, int64_t threads) {
#pragma omp parallel for num_threads(threads)
  for (int64_t i = 0; i < count; ++i) {
    const auto found = map.find(keys[i]);
    out[i] = found == map.end() ? 0 : found->second;
  }
}

}  // namespace

extern "C" {

void copy_bytes(char* to, const char* from, int64_t size, int64_t threads) {
#pragma omp parallel for num_threads(threads)
  for (int64_t part = 0; part < threads; ++part) {
    const int64_t begin = size * part / threads;
    std::memcpy(to + begin, from + begin, (size * (part + 1) / threads) - begin);
  }
}

// Reads `size` bytes at each offset, while one thread writes `written` to the start of a file.
// Returns all the bytes moved.
int64_t move_rows(int64_t from, const int64_t* offsets, int64_t count, int64_t size, int64_t to,
                  const char* written, int64_t written_size, int64_t threads) {
  int64_t moved = 0;
#pragma omp parallel num_threads(threads) reduction(+ : moved)
  {
    std::vector<char> row(size);
#pragma omp single nowait
    moved += pwrite(static_cast<int>(to), written, written_size, 0);
#pragma omp for schedule(dynamic, 128)
    for (int64_t i = 0; i < count; ++i) {
      moved += pread(static_cast<int>(from), row.data(), size, offsets[i]);
    }
  }
  return moved;
}

// Reads one number from each of these cache lines, and does nothing else.
int64_t touch_lines(const int64_t* memory, const int64_t* lines, int64_t count, int64_t threads) {
  constexpr int64_t kAhead = 32;
  int64_t total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
  for (int64_t i = 0; i < count; ++i) {
    __builtin_prefetch(memory + (8 * lines[std::min(i + kAhead, count - 1)]));
    total += memory[8 * lines[i]];
  }
  return total;
}

// A loop with exp. Repeated indices depend on each other, so it has one thread.
int count_rows(int64_t* prev_iter, double* counter, int64_t rows, const int64_t* indices,
               int64_t count, int64_t iteration, double halflife) {
  const double rate = -std::numbers::ln2 / halflife;
  for (int64_t k = 0; k < count; ++k) {
    const int64_t i = indices[k];
    if (i < 0 || i >= rows) return 1;
    const int64_t gap = std::max<int64_t>(0, iteration - prev_iter[i]);
    counter[i] = 1 + (counter[i] * std::exp(static_cast<double>(gap) * rate));
    prev_iter[i] = std::max(iteration, prev_iter[i]);
  }
  return 0;
}

// An ordered map for each column. `vocabularies` is `[columns, length]`.
Positions* ngram_new(const int64_t* vocabularies, int64_t columns, int64_t length) {
  auto* maps = new Positions(columns);
  for (int64_t k = 0; k < columns; ++k) {
    for (int64_t p = 0; p < length; ++p) (*maps)[k][vocabularies[(k * length) + p]] = p;
  }
  return maps;
}

void ngram_delete(Positions* maps) { delete maps; }

void ngram_encode(const Positions* maps, int64_t length, const float* features, int64_t rows,
                  int64_t* out, int64_t threads) {
  const int64_t columns = std::ssize(*maps);
#pragma omp parallel for num_threads(threads)
  for (int64_t row = 0; row < rows; ++row) {
    int64_t id = 0;
    for (int64_t k = columns - 1; k >= 0; --k) {
      const auto& positions = (*maps)[k];
      const auto found = positions.find(std::llround(features[(row * columns) + k]));
      id = (id * length) + (found == positions.end() ? 0 : found->second);
    }
    out[row] = id;
  }
}

// A sort of every cell, for `slices` squares of `side` by `side`.
void focus(const float* x, int64_t slices, int64_t side, float* out, int64_t threads) {
  struct Cell {
    float value;
    std::uint16_t row, column;
  };
  const auto comes_first = [](const Cell& a, const Cell& b) {
    if (a.value != b.value) return a.value > b.value;
    return a.row != b.row ? a.row < b.row : a.column < b.column;
  };
#pragma omp parallel num_threads(threads)
  {
    std::vector<Cell> cells(side * side);
    std::vector<char> row_taken;
    std::vector<char> column_taken;
#pragma omp for
    for (int64_t slice = 0; slice < slices; ++slice) {
      const float* values = x + (slice * side * side);
      float* mask = out + (slice * side * side);
      for (int64_t r = 0; r < side; ++r) {
        for (int64_t c = 0; c < side; ++c) {
          cells[(r * side) + c] = {.value = values[(r * side) + c],
                                   .row = static_cast<std::uint16_t>(r),
                                   .column = static_cast<std::uint16_t>(c)};
        }
      }
      std::ranges::sort(cells, comes_first);
      std::fill_n(mask, side * side, 0.0F);
      row_taken.assign(side, 0);
      column_taken.assign(side, 0);
      int64_t picked = 0;
      for (const Cell& cell : cells) {
        if (row_taken[cell.row] != 0 || column_taken[cell.column] != 0) continue;
        row_taken[cell.row] = column_taken[cell.column] = 1;
        mask[(cell.row * side) + cell.column] = 1;
        if (++picked == side) break;
      }
    }
  }
}

IntegerMap* integers_new(const int64_t* keys, int64_t count) {
  return number_keys<IntegerMap>(keys, count);
}

void integers_delete(IntegerMap* map) { delete map; }

void integers_find(const IntegerMap* map, const int64_t* keys, int64_t count, int64_t* out,
                   int64_t threads) {
  find_keys(*map, keys, count, out, threads);
}

StringMap* strings_new(void* list, int64_t count) {
  return number_keys<StringMap>(views_of(list, count).data(), count);
}

void strings_delete(StringMap* map) { delete map; }

void strings_find(const StringMap* map, void* list, int64_t count, int64_t* out, int64_t threads) {
  find_keys(*map, views_of(list, count).data(), count, out, threads);
}

}  // extern "C"
