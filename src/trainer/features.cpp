#include "trainer/features.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <utility>

#include "hotrow/error.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kIdsPerThread = 8192;
// Few enough to stay in the first cache while each of their columns is read.
constexpr std::int64_t kBlockRows = 64;

// The main fields that stand for a column. They differ only where it has values and numbers.
struct MainFields {
  std::int64_t exact = 0;
  std::int64_t coarse = 0;
};

}  // namespace

Features::Features(const Encoder& encoder, const CrossSpecs& crosses, const Rows& sample,
                   const VocabularyOptions& limits) {
  for (const Column& column : encoder.columns()) {
    if (!column.has_numbers()) continue;
    std::vector<float> numbers(sample.size());
    for (std::int64_t row = 0; row < std::ssize(numbers); ++row) {
      numbers[row] = sample.number(row, column.number_slot);
    }
    numbers_.push_back({column.name, column.number_slot, Buckets(std::move(numbers))});
  }
  lay_out(encoder, crosses);
  for (CrossField& cross : crosses_) cross.values = Vocabulary(limits);
  number_fields();
}

Features::Features(const Encoder& encoder, const CrossSpecs& crosses, const Stored& stored) {
  for (const Column& column : encoder.columns()) {
    if (!column.has_numbers()) continue;
    numbers_.push_back({column.name, column.number_slot, {stored, "cuts/" + column.name}});
  }
  lay_out(encoder, crosses);
  for (CrossField& cross : crosses_) {
    cross.values = get_vocabulary(stored, fields_[cross.field].name);
  }
  number_fields();
}

void Features::save(State& state) const {
  for (const NumberField& number : numbers_) number.buckets.save(state, "cuts/" + number.name);
  for (const CrossField& cross : crosses_) {
    put_vocabulary(state, fields_[cross.field].name, cross.values);
  }
}

void Features::lay_out(const Encoder& encoder, const CrossSpecs& crosses) {
  std::map<std::string, MainFields> main;
  for (NumberField& number : numbers_) {
    number.first_span = bucket_bags_.add_column(number.buckets);
    const std::int64_t field =
        add_field("buckets/" + number.name, number.buckets.size(Buckets::kCrossedLevel));
    main[number.name] = {field, field};
  }
  for (const Column& column : encoder.columns()) {
    if (!column.has_values()) continue;
    const std::int64_t field = add_field("values/" + column.name, column.values.rows());
    values_.push_back({column.value_slot, field});
    main[column.name] = {field, column.has_numbers() ? main[column.name].coarse : field};
  }

  for (const auto& names : crosses) {
    std::vector<std::int64_t> exact;
    std::vector<std::int64_t> coarse;
    for (const std::string& name : names) {
      if (!main.contains(name)) throw ValueError("a cross names the unknown column '" + name + "'");
      exact.push_back(main[name].exact);
      coarse.push_back(main[name].coarse);
    }
    add_cross(exact);
    if (coarse != exact) add_cross(coarse);
  }
  add_field("bias", 1);
}

std::int64_t Features::add_field(std::string name, std::int64_t rows) {
  fields_.push_back({std::move(name), rows});
  return std::ssize(fields_) - 1;
}

void Features::add_cross(const std::vector<std::int64_t>& parts) {
  std::vector<std::int64_t> columns;
  std::vector<std::vector<std::int64_t>> vocabularies;
  for (const std::int64_t field : parts) {
    columns.push_back(std::ssize(columns));
    auto& codes = vocabularies.emplace_back(fields_[field].rows);
    std::iota(codes.begin(), codes.end(), 0);
  }
  const std::int64_t field = add_field("crosses/" + std::to_string(crosses_.size()), 1);
  crosses_.push_back({parts, NGramEncoder(columns, vocabularies), Vocabulary(), field});
}

void Features::number_fields() {
  for (const CrossField& cross : crosses_) fields_[cross.field].rows = cross.values.rows();
  std::int64_t end = 0;
  for (Field& field : fields_) field.start = std::exchange(end, end + field.rows);
}

// Fills every field but the crosses.
void Features::column_ids(const Rows& rows, FeatureBatch& batch) const {
  const std::int64_t count = rows.size();
  std::vector<std::int64_t>& ids = batch.ids;
  ids.resize(fields_.size() * count);
  batch.buckets.cells.resize(numbers_.size() * count);
  const std::int64_t grain = 1 + (kIdsPerThread / (kBlockRows * std::ssize(fields_)));
  const auto fill_block = [&](std::int64_t first, std::int64_t size) {
    for (const ValueField& value : values_) {
      std::int64_t* out = &ids[(value.field * count) + first];
      for (std::int64_t row = 0; row < size; ++row) out[row] = rows[first + row][value.slot];
    }
    std::array<float, kBlockRows> numbers{};
    for (std::int64_t field = 0; field < std::ssize(numbers_); ++field) {
      const NumberField& number = numbers_[field];
      for (std::int64_t row = 0; row < size; ++row) {
        numbers[row] = rows.number(first + row, number.slot);
      }
      const std::int64_t start = (field * count) + first;
      const auto spans = std::span(batch.buckets.cells).subspan(start, size);
      number.buckets.find_spans(std::span(numbers).first(size), spans);
      for (std::int64_t row = 0; row < size; ++row) {
        ids[start + row] = number.buckets(spans[row], Buckets::kCrossedLevel);
        spans[row] += number.first_span;
      }
    }
  };
  parallel_for((count + kBlockRows - 1) / kBlockRows, grain,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t block = begin; block < end; ++block) {
                   const std::int64_t first = block * kBlockRows;
                   fill_block(first, std::min(kBlockRows, count - first));
                 }
               });
  std::ranges::fill(std::span(ids).last(count), 0);  // The bias.
}

std::vector<std::int64_t> Features::CrossField::keys(std::span<const std::int64_t> ids,
                                                     std::int64_t count) const {
  const std::int64_t width = std::ssize(parts);
  std::vector<std::int64_t> codes(count * width);
  for (std::int64_t part = 0; part < width; ++part) {
    const auto column = ids.subspan(parts[part] * count, count);
    for (std::int64_t row = 0; row < count; ++row) codes[(row * width) + part] = column[row];
  }
  std::vector<std::int64_t> result(count);
  encoder({}, ConstView(codes.data(), {count, width}), result);
  return result;
}

void Features::admit(const Rows& rows) {
  FeatureBatch batch;
  column_ids(rows, batch);
  const int workers = worker_count(rows.size() * std::ssize(crosses_), kIdsPerThread);
  parallel_tasks(std::ssize(crosses_), workers, [&](std::int64_t index, int) {
    std::vector<std::int64_t> found(rows.size());
    crosses_[index].values.update(crosses_[index].keys(batch.ids, rows.size()), found);
  });
  number_fields();
}

void Features::operator()(const Rows& rows, FeatureBatch& batch) const {
  const std::int64_t count = rows.size();
  column_ids(rows, batch);
  bucket_bags_.group(batch.buckets);
  const int workers = worker_count(count * std::ssize(crosses_), kIdsPerThread);
  parallel_tasks(std::ssize(crosses_), workers, [&](std::int64_t index, int) {
    const CrossField& cross = crosses_[index];
    cross.values.lookup(cross.keys(batch.ids, count),
                        std::span(batch.ids).subspan(cross.field * count, count));
  });
  std::span<std::int64_t> ids = batch.ids;
  for (const Field& field : fields_) {
    for (std::int64_t& id : ids.first(count)) id += field.start;
    ids = ids.subspan(count);
  }
}

}  // namespace hotrow::trainer
