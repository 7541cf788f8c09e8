#include "trainer/features/features.h"

#include <algorithm>
#include <array>
#include <bit>

#include "hotrow/error.h"
#include "ops/ngram.h"
#include "runtime/memory.h"
#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kKeysPerThread = 8192;

}  // namespace

Features::Features(std::shared_ptr<Encoder> encoder, Pass& sample)
    : encoder_(std::move(encoder)), budget_(encoder_->limits(), 0) {
  std::vector<const Column*> columns;
  for (const Column& column : encoder_->columns()) {
    if (column.has_numbers()) columns.push_back(&column);
  }
  std::vector<std::vector<float>> numbers(columns.size());
  Batch rows;
  for (auto some = sample.next(1024); !some.empty() && !columns.empty(); some = sample.next(1024)) {
    sample.store().unpack(some, rows);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      for (const Word word : rows.columns[columns[i]->numbers_at].words) {
        numbers[i].push_back(std::bit_cast<float>(word));
      }
    }
  }
  for (const Column* column : columns) {
    numbers_.push_back(
        {column->name, column->numbers_at, column->is_local, column->part, Buckets()});
  }
  parallel_tasks(std::ssize(numbers), get_num_threads(), [&](std::int64_t i, int) {
    numbers_[i].buckets = Buckets(std::move(numbers[i]));
  });
  lay_out({});
}

Features::Features(const Features& other, const CrossSpecs& crosses)
    : encoder_(other.encoder_),
      budget_(encoder_->limits(), std::ssize(crosses)),
      numbers_(other.numbers_) {
  lay_out(crosses);
}

Features::Features(std::shared_ptr<Encoder> encoder, const CrossSpecs& crosses,
                   const Stored& stored)
    : encoder_(std::move(encoder)), budget_(encoder_->limits(), std::ssize(crosses)) {
  for (const Column& column : encoder_->columns()) {
    if (!column.has_numbers()) continue;
    numbers_.push_back({column.name,
                        column.numbers_at,
                        column.is_local,
                        column.part,
                        {stored, layout::kCuts + column.name}});
  }
  lay_out(crosses);
  for (Cross& cross : crosses_) {
    if (!terms_[cross.term].is_local) continue;
    cross.values = Values(budget_.options(), stored, terms_[cross.term].name);
  }
}

void Features::save(State& state, Use use) const {
  encoder_->save(state, use);
  for (const NumberSource& number : numbers_)
    number.buckets.save(state, layout::kCuts + number.name);
  save_each(state, std::ssize(crosses_), [&](State& own, std::int64_t i) {
    const Term& term = terms_[crosses_[i].term];
    if (term.is_local) term.values->save(own, term.name, use != Use::kServing);
  });
}

void Features::lay_out(const CrossSpecs& crosses) {
  for (Column& column : encoder_->columns()) {
    if (!column.has_values() || column.left_out) continue;
    values_.push_back({column.codes_at, std::ssize(terms_)});
    terms_.push_back({column.values_name(), &column.values, 0, true, column.kind == Kind::kMulti,
                      column.is_local});
  }
  for (NumberSource& number : numbers_) add_buckets(number);
  add_crosses(crosses);
}

// The ranks take turns, but a cross of a cross stays with it, as only there are its codes known.
void Features::add_crosses(const CrossSpecs& crosses) {
  const std::int64_t first_cross = std::ssize(terms_);
  std::int64_t turn = 0;
  for (const auto& [first, second] : crosses) {
    const std::string name = layout::kCrosses + std::to_string(crosses_.size());
    crosses_.push_back(
        {term_named(first), term_named(second), std::ssize(terms_), Values(budget_.options())});
    Cross& cross = crosses_.back();
    if (terms_[cross.first].is_bag || terms_[cross.second].is_bag || cross.second >= first_cross) {
      throw ValueError("'" + name + "' has a column of lists, or a cross as its second term");
    }
    const bool is_local = cross.first >= first_cross ? terms_[cross.first].is_local
                                                     : turn++ % shards().size == shards().rank;
    terms_.push_back({.name = name, .values = &cross.values, .is_local = is_local});
  }
}

void Features::add_buckets(NumberSource& number) {
  const Buckets& buckets = number.buckets;
  number.level_terms.clear();
  for (int level = 0; level < std::ssize(Buckets::kResolutions); ++level) {
    // A column with few values runs out of buckets, and its other levels repeat the main one.
    const bool is_main = level == Buckets::kMainLevel;
    const int nearer = level < Buckets::kMainLevel ? level + 1 : level - 1;
    if (!is_main && buckets.size(level) == buckets.size(nearer)) continue;
    // Quarters of a day, or of the years, have rows enough for a cross with many other values.
    const bool is_quarter =
        level == 0 && (number.part == Part::kYear || number.part == Part::kTime);
    number.level_terms.emplace_back(level, std::ssize(terms_));
    terms_.push_back(
        {layout::kBuckets + std::to_string(Buckets::kResolutions[level]) + "/" + number.name,
         nullptr, buckets.size(level), is_main || is_quarter, false, number.is_local});
  }
}

std::int64_t Features::term_named(const std::string& name) const {
  const auto found = std::ranges::find(terms_, name, &Term::name);
  if (found == terms_.end()) throw ValueError("the model has no term '" + name + "'");
  return found - terms_.begin();
}

// Fills every encoded column but the crosses'.
void Features::column_codes(const Slice& rows, Batch& codes) const {
  const auto& [batch, begin, end] = rows;
  codes.labels.assign(batch->labels.begin() + begin, batch->labels.begin() + end);
  codes.weights.assign(rows.weights().begin(), rows.weights().end());
  codes.columns.resize(terms_.size());
  for (EncodedColumn& encoded : codes.columns) {
    encoded.words.resize(rows.size());
    encoded.starts.clear();
  }
  for (const auto& [from, term] : values_) {
    const EncodedColumn& encoded = batch->columns[from];
    const auto words = encoded.of_rows(begin, end);
    codes.columns[term].words.assign(words.begin(), words.end());
    terms_[term].values->forget_evicted(codes.columns[term].words);
    for (std::int64_t row = begin; encoded.is_bag() && row <= end; ++row) {
      codes.columns[term].starts.push_back(encoded.starts[row] - encoded.starts[begin]);
    }
  }
  std::array<Word, Buckets::kTileRows> packed{};
  for (const NumberSource& number : numbers_) {
    for (std::int64_t first = 0; first < rows.size(); first += Buckets::kTileRows) {
      const std::int64_t count = std::min(Buckets::kTileRows, rows.size() - first);
      const std::span numbers(batch->columns[number.at].words);
      number.buckets.find(numbers.subspan(begin + first, count), packed.data());
      for (const auto& [level, term] : number.level_terms) {
        Buckets::unpack(std::span(packed).first(count), level, &codes.columns[term].words[first]);
      }
    }
  }
}

// Each digit has room for any code, so a key stays the same as the vocabularies grow.
void Features::cross_keys(const Cross& cross, const Batch& codes,
                          std::vector<std::uint64_t>& keys) const {
  constexpr std::int64_t kCodes = std::int64_t{1} << kCodeBits;
  static const auto pairs = encoder_of_positions({0, 1}, {kCodes, kCodes});
  const std::int64_t count = codes.size();
  keys.resize(count);
  if (count == 1) {  // The operator's checks would take longer than all else that a record needs.
    keys[0] = codes.columns[cross.first].words[0] + (kCodes * codes.columns[cross.second].words[0]);
    return;
  }
  const Scratch<Word> parts(2 * count);
  std::ranges::copy(codes.columns[cross.first].words, parts.data());
  std::ranges::copy(codes.columns[cross.second].words, parts.data() + count);
  constexpr std::int64_t kBytes = sizeof(Word);
  pairs({}, ConstView(parts.data(), DType::kUInt32, {count, 2}, {kBytes, count * kBytes}),
        View(keys.data(), DType::kInt64, {count}));
}

void Features::admit(Pass& rows) {
  std::vector<Values*> growing;
  for (Cross& cross : crosses_) {
    if (terms_[cross.term].is_local) growing.push_back(&cross.values);
  }
  Batch encoded;
  Batch codes;
  std::vector<std::vector<std::uint64_t>> keys(get_num_threads());
  while (!crosses_.empty()) {
    const auto some = rows.next(budget_.step_rows());
    if (some.empty()) break;
    rows.store().unpack(some, encoded);
    column_codes({&encoded, 0, encoded.size()}, codes);
    budget_.enforce(growing, codes.size() * std::ssize(growing), shards());
    // Crosses run side by side, up to one that is built on another of them.
    for (auto first = crosses_.begin(); first != crosses_.end();) {
      const auto last = std::find_if(first, crosses_.end(), [&](const Cross& cross) {
        return std::max(cross.first, cross.second) >= first->term;
      });
      const int workers = std::min<int>(worker_count(codes.size() * (last - first), kKeysPerThread),
                                        static_cast<int>(keys.size()));
      parallel_tasks(last - first, workers, [&](std::int64_t i, int worker) {
        if (!terms_[first[i].term].is_local) return;
        cross_keys(first[i], codes, keys[worker]);
        first[i].values.update({codes.size(), keys[worker].data()},
                               codes.columns[first[i].term].words);
      });
      first = last;
    }
  }
  parallel_tasks(std::ssize(terms_), get_num_threads(), [&](std::int64_t term, int) {
    if (terms_[term].values != nullptr && terms_[term].is_local)
      terms_[term].values->find_count_buckets();
  });
}

void Features::operator()(const Slice& rows, bool counted, Batch& ids) const {
  column_codes(rows, ids);
  std::vector<std::uint64_t> keys;
  for (const Cross& cross : crosses_) {
    if (!terms_[cross.term].is_local) continue;
    cross_keys(cross, ids, keys);
    cross.values.lookup({ids.size(), keys.data()}, ids.columns[cross.term].words);
  }
  for (std::size_t term = 0; term < terms_.size(); ++term) {
    const Values* values = terms_[term].values;
    if (values == nullptr || !terms_[term].is_local) continue;
    values->to_ids(ids.columns[term].words, counted);
  }
}

}  // namespace hotrow::trainer
