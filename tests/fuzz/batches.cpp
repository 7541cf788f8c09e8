// Batches as Arrow hands them over: whatever their layout, each cell is scanned and encoded as it
// would be alone.
#include <algorithm>
#include <map>
#include <memory>

#include "arrow_text.h"
#include "targets.h"
#include "trainer/features/cell_groups.h"
#include "trainer/features/encoder.h"
#include "trainer/features/keys.h"
#include "trainer/text/column_scans.h"

namespace hotrow::fuzz {
namespace {

using namespace trainer;
using Cells = std::vector<std::string>;

double number_in(std::string_view cell, bool decimal_comma) {
  const Number number = parse_number(trim(cell), decimal_comma);
  const bool has_value = number.form == Number::Form::kPlain || number.form == Number::Form::kCode;
  return has_value ? number.value : std::numeric_limits<double>::quiet_NaN();
}

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

void check_scans(const Cells& cells, const TextColumn& column, bool decimal_comma) {
  const int64_t rows = std::ssize(cells);
  const DistinctCells distinct = find_distinct(column, rows);
  const ParsedNumbers numbers = parse_numbers(column, rows, decimal_comma);
  int64_t marked = 0;
  for (int64_t row = 0; row < rows; ++row) {
    require(column[row] == cells[row], "a column holds its cells");
    require(distinct.cells[distinct.indices[row]] == cells[row], "a row finds its distinct cell");
    require(same(numbers.values[row], number_in(cells[row], decimal_comma)),
            "a row has its number");
    marked += cells[row].find_first_of(".,") != std::string::npos ? 1 : 0;
  }
  const auto [texts, commas, points, unclear_commas, unclear_points] =
      count_marks(column, rows).value_or(MarkCounts{});
  require(texts + commas + points + unclear_commas + unclear_points == marked,
          "each cell with a mark is counted once");
}

void check_groups(const Cells& cells, const TextColumn& column) {
  static const auto groups = std::make_unique<CellGroups>();
  groups->assign(column, 0, std::ssize(cells));
  std::map<std::string_view, int64_t> times;
  for (const std::string& cell : cells) ++times[cell];
  for (int64_t group = 0; group < groups->size(); ++group) {
    require(groups->times()[group] >= times[cells[groups->first_row(group)]],
            "equal cells are never split");
  }
}

void check_encoded_columns(const Cells& cells, const Column& column, const Batch& rows,
                           bool decimal_comma) {
  constexpr double kMost = std::numeric_limits<float>::max();
  std::map<std::uint64_t, Word> codes;
  std::map<Word, std::uint64_t> keys;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    const std::string_view cell = trim(cells[row]);
    if (column.has_numbers()) {
      const double number = std::clamp(number_in(cell, decimal_comma), -kMost, kMost);
      require(same(std::bit_cast<float>(rows.columns[column.numbers_at].words[row]),
                   static_cast<float>(number)),
              "a encoded holds its cells' numbers");
    }
    if (!column.has_values() || column.kind == Kind::kMulti) continue;
    const Word code = rows.columns[column.codes_at].words[row];
    const std::uint64_t key = column.has_numbers()
                                  ? number_key(cell, parse_number(cell, decimal_comma))
                                  : name_key(category_name(cell));
    require(code != 0 && codes.emplace(key, code).first->second == code &&
                keys.emplace(code, key).first->second == key,
            "cells share a code if, and only if, they are one value");
  }
}

}  // namespace

bool batches(Input& input) {
  ColumnSpecs specs;
  for (int64_t left = 1 + input.below(3); left > 0; --left) {
    const auto kind = static_cast<Kind>(input.below(7));
    const std::string format = kind == Kind::kVector ? "2" : input.pick({"|", " ", "00", "dmy"});
    specs.emplace_back(std::to_string(left), kind, format);
  }
  const bool decimal_comma = input.flag();
  const bool is_damaged = input.spoil(8);
  const Columns columns = any_columns(input, specs.size(), input.below(100));
  ArrowText arrow(columns, input);
  if (is_damaged) arrow.damage(input);
  TextBatch text;
  if (!input.accepts([&] { text = arrow.view(decimal_comma); })) return false;
  require(!is_damaged, "a damaged batch is refused");

  Input spent({});
  const ArrowText plain_arrow(columns, spent);
  const TextBatch plain = plain_arrow.view(decimal_comma);
  require(infer_kinds(text) == infer_kinds(plain), "the layout changes no kind");

  Encoder encoder(specs, {.max_values = 1 << 20, .halflife = {}}, nullptr, {});
  Batch counted;
  Batch found;
  encoder.update(text, counted);
  encoder.lookup(plain, found);
  for (std::size_t i = 0; i < counted.columns.size(); ++i) {
    require(counted.columns[i].words == found.columns[i].words &&
                counted.columns[i].starts == found.columns[i].starts,
            "a lookup gives the codes of the update, in any layout");
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    check_scans(columns[i], text.columns[i], decimal_comma);
    check_groups(columns[i], text.columns[i]);
  }
  for (const Column& column : encoder.columns()) {
    if (column.part != Part::kWhole) continue;
    check_encoded_columns(columns[column.input], column, counted, decimal_comma);
  }
  return true;
}

}  // namespace hotrow::fuzz
