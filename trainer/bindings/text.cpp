// `hotrow._core.reading`: private to the package. Its objects take one caller at a time.
#include "trainer/bindings/text.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "trainer/text/cells.h"
#include "trainer/text/column_scans.h"
#include "trainer/text/record_reader.h"

namespace hotrow::bindings {
namespace {

using namespace trainer;
using namespace nb::literals;

std::string_view to_view(const nb::bytes& text) { return {text.c_str(), text.size()}; }

/// Arrow's capsule protocol, for one call of `pyarrow.record_batch`.
struct CutColumns {
  /// A producer that has one form of its data may ignore the schema that is asked for.
  nb::tuple give(nb::handle /*requested_schema*/) {
    if (!array.is_valid()) throw nb::value_error("the columns were already taken");
    const nb::object described = schema.attr("__arrow_c_schema__")();
    return nb::make_tuple(described, std::exchange(array, {}));
  }

  nb::object schema;
  nb::object array;
};

/// Only the names may be the caller's choice: other types would misread the buffers.
void check_schema(nb::handle schema, std::int64_t columns) {
  const Imported<ArrowSchema> own(schema.attr("__arrow_c_schema__")(), "arrow_schema");
  const std::span fields((*own).children, (*own).n_children);
  const auto is_string = [](const ArrowSchema* field) {
    return std::string_view(field->format) == "u";
  };
  if (std::ssize(fields) != columns || !std::ranges::all_of(fields, is_string)) {
    throw TypeError("the schema must have a string field for each column");
  }
}

CutColumns to_columns(CutBatch& batch, nb::handle schema) {
  check_schema(schema, std::ssize(batch.columns));
  const auto free_array = [](void* pointer) noexcept {
    const std::unique_ptr<ArrowArray> array(static_cast<ArrowArray*>(pointer));
    if (array->release != nullptr) array->release(array.get());
  };
  return {nb::borrow(schema),
          nb::capsule(new ArrowArray(to_arrow(std::move(batch.columns), std::ssize(batch.lines))),
                      "arrow_array", free_array)};
}

void bind_records(nb::module_& module) {
  module.def("sample_rows", [](const nb::bytes& text, char separator, std::size_t most_rows,
                               std::size_t most_cells) {
    nb::list rows;
    for (const SampleRow& row : sample_rows(to_view(text), separator, most_rows, most_cells)) {
      rows.append(nb::make_tuple(row.cells, row.first_line, row.last_line, row.begin, row.end,
                                 row.bad_quote));
    }
    return rows;
  });

  nb::class_<BadRow>(module, "BadRow")
      .def_ro("line", &BadRow::line)
      .def_ro("cause", &BadRow::cause);
  nb::class_<Skipped>(module, "Skipped")
      .def_ro("blank_rows", &Skipped::blank_rows)
      .def_ro("repeated_headers", &Skipped::repeated_headers)
      .def_ro("trailing_separators", &Skipped::trailing_separators)
      .def_ro("bad_rows", &Skipped::bad_rows)
      .def_ro("first_bad_row", &Skipped::first_bad_row);

  nb::class_<CutColumns>(module, "CutColumns")
      .def("__arrow_c_array__", &CutColumns::give, "requested_schema"_a.none() = nb::none());
  nb::class_<RecordReader>(module, "RecordReader")
      .def(
          "__init__",
          [](RecordReader* self, char separator, std::size_t cells, bool trailing_separators,
             const nb::bytes& header, bool skip_bad_rows, const std::vector<std::size_t>& wanted,
             std::size_t batch_rows, std::int64_t first_line) {
            const RecordRules rules{separator, cells, trailing_separators,
                                    std::string(to_view(header)), skip_bad_rows};
            new (self) RecordReader(rules, wanted, batch_rows, first_line);
          },
          "separator"_a, "cells"_a, "trailing_separators"_a, "header"_a, "skip_bad_rows"_a,
          "wanted"_a, "batch_rows"_a, "first_line"_a)
      .def("feed", [](RecordReader& self, const nb::bytes& text) { self.feed(to_view(text)); })
      .def("next_batch",
           [](RecordReader& self, nb::handle schema) -> nb::object {
             std::optional<CutBatch> batch = without_gil([&] { return self.next_batch(); });
             if (!batch) return nb::none();
             CutColumns columns = to_columns(*batch, schema);
             return nb::make_tuple(std::move(columns), to_array(std::move(batch->lines)));
           })
      .def_prop_ro("skipped", &RecordReader::skipped)
      .def_prop_ro("end_line", &RecordReader::end_line);
}

void bind_scans(nb::module_& module) {
  nb::class_<MarkCounts>(module, "MarkCounts")
      .def_ro("texts", &MarkCounts::texts)
      .def_ro("decimal_commas", &MarkCounts::decimal_commas)
      .def_ro("decimal_points", &MarkCounts::decimal_points)
      .def_ro("unclear_commas", &MarkCounts::unclear_commas)
      .def_ro("unclear_points", &MarkCounts::unclear_points);

  nb::class_<DateCounts>(module, "DateCounts")
      .def_ro("clear", &DateCounts::clear)
      .def_ro("day_first", &DateCounts::day_first)
      .def_ro("month_first", &DateCounts::month_first)
      .def_ro("are_in_order", &DateCounts::are_in_order)
      .def_prop_ro("are_most", &DateCounts::are_most);

  nb::class_<Cells>(module, "Cells")
      .def("__init__",
           [](Cells* self, nb::handle source, std::vector<bool> decimal_commas) {
             new (self) Cells(source.attr("__arrow_c_array__")(), std::move(decimal_commas));
           })
      .def("count_marks",
           [](const Cells& cells, std::size_t column) {
             return count_marks(cells.batch.columns.at(column), cells.batch.rows);
           })
      .def("count_filled",
           [](const Cells& cells, std::size_t column, std::int64_t most) {
             return count_filled(cells.batch.columns.at(column), cells.batch.rows, most);
           })
      .def("count_dates",
           [](const Cells& cells, std::size_t column) {
             return count_dates(cells.batch.columns.at(column), cells.batch.rows);
           })
      .def("vector_length",
           [](const Cells& cells, std::size_t column) {
             return vector_length(cells.batch.columns.at(column), cells.batch.rows);
           })
      .def("distinct",
           [](const Cells& cells, std::size_t column) {
             DistinctCells found = without_gil(
                 [&] { return find_distinct(cells.batch.columns.at(column), cells.batch.rows); });
             return nb::make_tuple(found.cells, to_array(std::move(found.indices)));
           })
      .def("numbers", [](const Cells& cells, std::size_t column) {
        const TextBatch& batch = cells.batch;
        ParsedNumbers parsed = without_gil([&] {
          return parse_numbers(batch.columns.at(column), batch.rows,
                               batch.decimal_commas.at(column));
        });
        return nb::make_tuple(to_array(std::move(parsed.values)), parsed.first_text_row);
      });

  module.def("full_batch_bytes", &full_batch_bytes);
  module.def("is_number", [](std::string_view cell) {
    const Number::Form form = parse_number(trim(cell), false).form;
    return form == Number::Form::kPlain || form == Number::Form::kCode;
  });
}

}  // namespace

void bind_reading(nb::module_& module) {
  nb::module_ submodule = module.def_submodule("reading");
  bind_records(submodule);
  bind_scans(submodule);
}

}  // namespace hotrow::bindings
