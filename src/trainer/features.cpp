#include "trainer/features.h"

#include <limits>
#include <map>
#include <numeric>

#include "hotrow/error.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kIdsPerThread = 8192;

// The main fields that stand for a column. They differ only where it has values and numbers.
struct MainFields {
  std::int64_t exact = 0;
  std::int64_t coarse = 0;
};

}  // namespace

Features::Features(const Encoder& encoder, const CrossSpecs& crosses, const Rows& sample) {
  for (const Column& column : encoder.columns()) {
    if (!column.has_numbers()) continue;
    std::vector<float> numbers(sample.size());
    for (std::int64_t row = 0; row < std::ssize(numbers); ++row) {
      numbers[row] = sample.number(row, column.number_slot);
    }
    numbers_.push_back({column.name, column.number_slot, Buckets(std::move(numbers)), {}});
  }
  lay_out(encoder, crosses);
  number_fields();
}

Features::Features(const Encoder& encoder, const CrossSpecs& crosses, State& state) {
  for (const Column& column : encoder.columns()) {
    if (!column.has_numbers()) continue;
    numbers_.push_back({column.name, column.number_slot, {state, "cuts/" + column.name}, {}});
  }
  lay_out(encoder, crosses);
  for (std::size_t i = 0; i < crosses_.size(); ++i) {
    crosses_[i].values = Dictionary(take<std::uint64_t>(state, "crosses/" + std::to_string(i)));
  }
  number_fields();
}

void Features::save(State& state) const {
  for (const NumberFields& number : numbers_) number.buckets.save(state, "cuts/" + number.name);
  for (std::size_t i = 0; i < crosses_.size(); ++i) {
    state["crosses/" + std::to_string(i)] = crosses_[i].values.keys();
  }
}

void Features::lay_out(const Encoder& encoder, const CrossSpecs& crosses) {
  constexpr int kCrossed = Buckets::kCrossedLevel;
  std::map<std::string, MainFields> main;
  auto next_number = numbers_.begin();
  for (const Column& column : encoder.columns()) {
    const std::int64_t first = fields();
    if (column.has_values()) {
      values_.push_back({column.value_slot, add_field(column.values.size())});
    }
    if (column.has_numbers()) {
      next_number->levels.push_back({kCrossed, add_field(next_number->buckets.size(kCrossed))});
      ++next_number;
    }
    main[column.name] = {first, fields() - 1};
  }
  main_fields_ = fields();

  for (NumberFields& number : numbers_) {
    for (int level = 0; level < std::ssize(Buckets::kResolutions); ++level) {
      // A column with few values runs out of buckets: finer levels would repeat a coarser one.
      const std::int64_t size = number.buckets.size(level);
      const auto repeats = [&](const LevelField& other) { return sizes_[other.field] == size; };
      if (std::ranges::none_of(number.levels, repeats)) {
        number.levels.push_back({level, add_field(size)});
      }
    }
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
  add_field(1);  // The bias.
}

std::int64_t Features::add_field(std::int64_t size) {
  sizes_.push_back(size);
  return fields() - 1;
}

void Features::add_cross(const std::vector<std::int64_t>& fields) {
  std::vector<std::vector<std::int64_t>> vocabularies;
  for (const std::int64_t field : fields) {
    auto& codes = vocabularies.emplace_back(sizes_[field]);
    std::iota(codes.begin(), codes.end(), 0);
  }
  crosses_.push_back({NGramEncoder(fields, vocabularies), {}, add_field(1)});
}

void Features::number_fields() {
  for (const CrossField& cross : crosses_) sizes_[cross.field] = cross.values.size();
  starts_.assign(1, 0);
  for (const std::int64_t size : sizes_) {
    const std::int64_t end = starts_.back() + size;
    if (end > std::numeric_limits<std::int32_t>::max()) {
      throw ValueError("the columns and crosses have more than 2^31 values in all");
    }
    starts_.push_back(static_cast<std::int32_t>(end));
  }
}

void Features::column_codes(const Rows& rows, std::int64_t begin,
                            std::span<std::int32_t> codes) const {
  for (std::int64_t row = begin; !codes.empty(); ++row, codes = codes.subspan(fields())) {
    const std::span<const Word> words = rows[row];
    for (const ValueField& value : values_) codes[value.field] = words[value.slot];
    for (const NumberFields& number : numbers_) {
      const Buckets::Levels& buckets = number.buckets(std::bit_cast<float>(words[number.slot]));
      for (const LevelField& level : number.levels) codes[level.field] = buckets[level.level];
    }
    codes[fields() - 1] = 0;
  }
}

void Features::cross_keys(const CrossField& cross, std::span<const std::int32_t> codes,
                          std::span<std::uint64_t> keys) const {
  const std::int64_t count = std::ssize(keys);
  cross.encoder({}, ConstView(codes.data(), {count, fields()}),
                View(keys.data(), DType::kInt64, {count}));
}

void Features::admit(const Rows& rows) {
  std::vector<std::int32_t> codes(rows.size() * fields());
  column_codes(rows, 0, codes);
  const int workers = worker_count(rows.size() * std::ssize(crosses_), kIdsPerThread);
  parallel_tasks(std::ssize(crosses_), workers, [&](std::int64_t index, int) {
    std::vector<std::uint64_t> keys(rows.size());
    std::vector<std::int32_t> found(rows.size());
    cross_keys(crosses_[index], codes, keys);
    crosses_[index].values.update(keys, found);
  });
  number_fields();
}

void Features::operator()(const Rows& rows, std::vector<std::int32_t>& ids) const {
  const std::int64_t width = fields();
  ids.resize(rows.size() * width);
  parallel_for(rows.size(), 1 + (kIdsPerThread / width), [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t count = end - begin;
    const auto codes = std::span(ids).subspan(begin * width, count * width);
    column_codes(rows, begin, codes);
    std::vector<std::uint64_t> keys(count);
    std::vector<std::int32_t> found(count);
    for (const CrossField& cross : crosses_) {
      cross_keys(cross, codes, keys);
      cross.values.lookup(keys, found);
      for (std::int64_t row = 0; row < count; ++row)
        codes[(row * width) + cross.field] = found[row];
    }
    for (std::int64_t row = 0; row < count; ++row) {
      for (std::int64_t at = 0; at < width; ++at) codes[(row * width) + at] += starts_[at];
    }
  });
}

}  // namespace hotrow::trainer
