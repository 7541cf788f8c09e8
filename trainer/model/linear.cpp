#include "trainer/model/linear.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <iterator>
#include <tuple>
#include <utility>

#include "runtime/parallel.h"

namespace hotrow::trainer {
namespace {

constexpr std::int64_t kIdsPerLinearThread = 16384;
constexpr std::int64_t kRowsOfALightTerm = 1024;
constexpr std::size_t kTermsOfALightPart = 8;

// Calls `visit` with spans of a fixed size that cover `terms`.
void in_fours(std::span<const std::int64_t> terms, const auto& visit) {
  for (; terms.size() >= 4; terms = terms.subspan(4)) visit(terms.first<4>());
  for (; terms.size() >= 2; terms = terms.subspan(2)) visit(terms.first<2>());
  if (!terms.empty()) visit(terms.first<1>());
}

// Calls `visit(row, id, share)` for each id of an encoded column. `row` counts from the slice's
// start.
template <class Visit>
void for_each_id(const Slice& slice, std::int64_t term, const Visit& visit) {
  const EncodedColumn& encoded = slice.batch->columns[term];
  const std::int64_t rows = slice.size();
  if (!encoded.is_bag()) {
    const Word* ids = encoded.words.data() + slice.begin;
    std::int64_t row = 0;
    // Four are read at once, since a load may have to wait for the addresses of earlier stores.
    for (; row + 4 <= rows; row += 4) {
      const std::array four{ids[row], ids[row + 1], ids[row + 2], ids[row + 3]};
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) visit(row + i, four[i], 1.0F);
    }
    for (; row < rows; ++row) visit(row, ids[row], 1.0F);
    return;
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto bag = encoded.of_rows(slice.begin + row, slice.begin + row + 1);
    const float share = item_share(std::ssize(bag));
    for (const Word id : bag) visit(row, id, share);
  }
}

}  // namespace

Linear::Linear(std::span<const Term> terms, double recency)
    : Weights(recency), terms_(terms), tables_(terms.size()) {
  for (std::size_t term = 0; term < terms.size(); ++term) {
    reserve(term, tables_[term].rows = terms[term].local_rows(), 0);
  }
  deal();
}

void Linear::reserve(std::size_t term, std::int64_t rows, std::int64_t /*most_recycled*/) {
  tables_[term].memory.grow(rows * static_cast<std::int64_t>(sizeof(Slot)));
}

void Linear::follow(std::size_t term, const KeyMap& keys, Ids recycled) {
  tables_[term].rows = keys.rows();
  for (const std::int64_t row : recycled) tables_[term].slots()[row] = {};
}

// A term's time grows with its table, so the heavy parts take turns from the largest, to and fro.
void Linear::deal() {
  std::vector<std::int64_t> order;
  for (std::int64_t term = 0; term < std::ssize(terms_); ++term) {
    if (terms_[term].is_local) order.push_back(term);
  }
  std::ranges::sort(order, std::greater(), [&](std::int64_t term) {
    return std::tuple(terms_[term].values != nullptr, tables_[term].rows, -term);
  });
  parts_.assign(kHeavyParts, {});
  std::size_t turn = 0;
  for (const std::int64_t term : order) {
    const bool has_counts = terms_[term].values != nullptr;
    if (terms_[term].is_bag || (has_counts && tables_[term].rows > kRowsOfALightTerm)) {
      const std::size_t place = turn++ % (2 * kHeavyParts);
      parts_[std::min(place, (2 * kHeavyParts) - 1 - place)].terms.push_back(term);
      continue;
    }
    const Part& last = parts_.back();
    if (!last.is_light || last.terms.size() == kTermsOfALightPart ||
        (terms_[last.terms.front()].values != nullptr) != has_counts) {
      parts_.emplace_back().is_light = true;
    }
    parts_.back().terms.push_back(term);
  }
  parallel_tasks(std::ssize(order), get_num_threads(), [&](std::int64_t i, int) {
    Table& table = tables_[order[i]];
    const std::int64_t bytes = table.rows * std::int64_t{sizeof(Slot)};
    table.memory.populate(std::exchange(table.dealt_bytes, bytes), bytes);
  });
}

int Linear::workers(std::int64_t rows) const {
  const unsigned deserved = worker_count(rows * std::ssize(terms_), kIdsPerLinearThread);
  return std::min(static_cast<int>(std::bit_floor(deserved)), kHeavyParts);
}

void Linear::for_each_part(std::int64_t rows, const auto& visit) {
  const int threads = workers(rows);
  const std::int64_t tasks = threads + std::ssize(parts_) - kHeavyParts;
  parallel_tasks(tasks, threads, [&](std::int64_t task, int) {
    if (task >= threads) return visit(parts_[kHeavyParts + task - threads]);
    for (std::int64_t part = task; part < kHeavyParts; part += threads) visit(parts_[part]);
  });
}

float Linear::lag_factor() const { return rows_seen() == 0 ? 0 : 1 / settled(); }

void Linear::score(const Slice& ids, std::span<float> scores) const {
  const auto mean = [factor = lag_factor()](const Slot& slot) {
    return slot.weight - (slot.lag * factor);
  };
  float* __restrict out = scores.data();
  for (std::int64_t term = 0; term < std::ssize(tables_); ++term) {
    if (!terms_[term].is_local) continue;
    const Slot* slots = tables_[term].slots();
    const Slot* by_count_bucket = tables_[term].by_count_bucket.data();
    for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
      out[row] += share * (mean(slots[row_of(id)]) + mean(by_count_bucket[count_bucket_of(id)]));
    });
  }
}

void Linear::add_id(std::int64_t term, Word id, float share, std::span<float> scores) const {
  const Table& table = tables_[term];
  for (const Slot& slot : {table.slots()[row_of(id)], table.by_count_bucket[count_bucket_of(id)]}) {
    scores[0] += share * (slot.weight - (slot.lag * lag_factor()));
  }
}

bool Linear::is_small(const Slice& ids, std::int64_t term) const {
  return tables_[term].rows <= ids.size() && !terms_[term].is_bag;
}

void Linear::score_term(const Slice& ids, std::int64_t term, float* scores) const {
  const Slot* slots = tables_[term].slots();
  std::array<float, kCountBuckets> count_weights{};
  std::ranges::transform(tables_[term].by_count_bucket, count_weights.begin(), &Slot::weight);
  for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
    scores[row] += share * (slots[row_of(id)].weight + count_weights[count_bucket_of(id)]);
  });
}

template <bool kHasCounts, std::size_t kTerms>
void Linear::score_together(const Slice& ids, std::span<const std::int64_t, kTerms> terms,
                            float* scores) const {
  std::array<const Slot*, kTerms> slots{};
  std::array<const Word*, kTerms> words{};
  std::array<std::array<float, kCountBuckets>, kTerms> count_weights{};
  for (std::size_t i = 0; i < kTerms; ++i) {
    const Table& table = tables_[terms[i]];
    slots[i] = table.slots();
    words[i] = ids.batch->columns[terms[i]].words.data() + ids.begin;
    std::ranges::transform(table.by_count_bucket, count_weights[i].begin(), &Slot::weight);
  }
  const std::int64_t rows = ids.size();
  for (std::int64_t row = 0; row < rows; ++row) {
    float score = scores[row];
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kTerms; ++i) {
      const Word id = words[i][row];
      score += kHasCounts ? slots[i][row_of(id)].weight + count_weights[i][count_bucket_of(id)]
                          : slots[i][id].weight;
    }
    scores[row] = score;
  }
}

void Linear::score_light_part(const Slice& ids, Part& part) const {
  in_fours(part.terms, [&](auto terms) {
    if (terms_[terms[0]].values != nullptr) {
      score_together<true>(ids, terms, part.scores.data());
    } else {
      score_together<false>(ids, terms, part.scores.data());
    }
  });
}

void Linear::score_step(const Step& step, std::span<float> scores) {
  if (!step.was_announced) {
    for_each_part(step.ids.size(), [&](Part& part) {
      part.scores.assign(step.ids.size(), 0);
      if (part.is_light) return score_light_part(step.ids, part);
      for (const std::int64_t term : part.terms) score_term(step.ids, term, part.scores.data());
    });
  }
  for (const Part& part : parts_) {
    std::ranges::transform(scores, part.scores, scores.begin(), std::plus());
  }
}

// Several terms at once, since in a small table each sum waits for one shortly before it.
template <std::size_t kTerms>
void Linear::add_small_gradients(const Slice& ids, std::span<const std::int64_t, kTerms> terms,
                                 std::span<const float> gradients) {
  std::array<Slot*, kTerms> slots{};
  std::array<const Word*, kTerms> words{};
  for (std::size_t i = 0; i < kTerms; ++i) {
    slots[i] = tables_[terms[i]].slots();
    words[i] = &ids.batch->columns[terms[i]].words[ids.begin];
  }
  for (std::size_t row = 0; row < gradients.size(); ++row) {
    const float gradient = gradients[row];
#pragma GCC unroll 4
    for (std::size_t i = 0; i < kTerms; ++i) slots[i][row_of(words[i][row])].gradient += gradient;
  }
}

// Returns an id for each row that got a gradient. A row whose sum passes through 0 is listed twice,
// and its second step does nothing.
std::span<const Word> Linear::add_gradients(const Step& step, std::int64_t term,
                                            std::span<const float> gradients,
                                            std::vector<Word>& room) {
  const Slice& ids = step.ids;
  Slot* const slots = tables_[term].slots();
  const auto all = ids.batch->columns[term].of_rows(ids.begin, ids.end);
  if (room.size() < 2 * all.size()) room.resize(2 * all.size());
  Word* const touched = room.data();
  Word* const sums_before = touched + all.size();
  const auto add = [&](const auto& also) {
    std::size_t i = 0;
    for_each_id(ids, term, [&](std::int64_t row, Word id, float share) {
      also(i);
      float& gradient = slots[row_of(id)].gradient;
      sums_before[i++] = std::bit_cast<Word>(gradient);
      gradient += share * gradients[row];
    });
  };
  // This loop finds its rows in the cache, so it can afford to fetch those of the next step.
  const auto next = step.next.batch->columns[term].of_rows(step.next.begin, step.next.end);
  if (next.size() >= all.size()) {
    add([&](std::size_t i) { __builtin_prefetch(slots + row_of(next[i]), 1); });
  } else {
    add([](std::size_t) {});
  }
  // With no branch, which could not be predicted; and in a loop of its own, or each of those sums
  // would wait to learn where the last id went.
  std::size_t count = 0;
#pragma GCC unroll 4
  for (std::size_t i = 0; i < all.size(); ++i) {
    touched[count] = all[i];
    count += static_cast<std::size_t>(sums_before[i] == 0);
  }
  return {touched, count};
}

void Linear::update_term(const Step& step, std::int64_t term, std::span<const float> gradients,
                         Rate rate, float past, std::vector<Word>& room) {
  const auto move = [=](Slot& slot) {
    const float gradient = std::exchange(slot.gradient, 0.0F);
    slot.moment += gradient * gradient;
    const float change = -rate.lr * gradient / std::sqrt(rate.start + slot.moment);
    slot.weight += change;
    slot.lag += change * past;
    return gradient;
  };
  const std::span slots(tables_[term].slots(), tables_[term].rows);
  const Values* const values = terms_[term].values;
  const bool moves_all = is_small(step.ids, term);
  const auto touched =
      moves_all ? std::span<const Word>() : add_gradients(step, term, gradients, room);
  // Most rows share a count bucket, and with one sum for it each would wait for the last.
  std::array<std::array<float, kCountBuckets>, 4> sums{};
  if (moves_all) {
    for (std::int64_t row = 0; values != nullptr && row < std::ssize(slots); ++row) {
      sums[row % 4][values->row_count_bucket(row, true)] += slots[row].gradient;
    }
    for (Slot& slot : slots) move(slot);
  }
  for (std::size_t i = 0; i < touched.size(); ++i) {
    sums[i % 4][count_bucket_of(touched[i])] += move(slots[row_of(touched[i])]);
  }
  for (int bucket = 0; values != nullptr && bucket < kCountBuckets; ++bucket) {
    Slot& slot = tables_[term].by_count_bucket[bucket];
    for (const auto& some : sums) slot.gradient += some[bucket];
    move(slot);
  }
}

// A term's weights are final once it is updated, so it scores the next step while they are at hand,
// and the threads meet once a step.
void Linear::update(const Step& step, std::span<const float> gradients,
                    std::span<const Rate> rates) {
  const float past = settled();
  for_each_part(step.ids.size(), [&](Part& part) {
    part.small_terms.clear();
    std::ranges::copy_if(part.terms, std::back_inserter(part.small_terms),
                         [&](std::int64_t term) { return is_small(step.ids, term); });
    in_fours(part.small_terms,
             [&](auto terms) { add_small_gradients(step.ids, terms, gradients); });

    part.scores.assign(step.next.size(), 0);
    for (const std::int64_t term : part.terms) {
      update_term(step, term, gradients, rates[term], past, part.touched);
      if (!part.is_light) score_term(step.next, term, part.scores.data());
    }
    if (part.is_light) score_light_part(step.next, part);
  });
}

void Linear::save_slots(State& state, const std::string& name, std::span<const Slot> slots,
                        Use use) const {
  const auto put_each = [&](const std::string& prefix, const auto& number) {
    const auto numbers = put_zeros<float>(state, prefix + name, std::ssize(slots));
    std::ranges::transform(slots, numbers.begin(), number);
  };
  const float factor = use == Use::kCheckpoint ? 0 : lag_factor();
  put_each(layout::kWeights, [&](const Slot& slot) { return slot.weight - (slot.lag * factor); });
  if (use != Use::kServing) put_each(layout::kMoments, &Slot::moment);
  if (use == Use::kCheckpoint) put_each(layout::kLags, &Slot::lag);
}

void Linear::save(State& state, Use use) const {
  save_each(state, std::ssize(tables_), [&](State& own, std::int64_t i) {
    const Table& table = tables_[i];
    const Term& term = terms_[i];
    if (!term.is_local) return;
    save_slots(own, term.name, {table.slots(), table.slots() + table.rows}, use);
    if (term.values == nullptr) return;
    save_slots(own, layout::kCounts + term.name, table.by_count_bucket, use);
    if (use != Use::kServing) return;
    // Counts will change no more, so each value takes its count weight into its own.
    auto* weights = own.at(layout::kWeights + term.name).view.as<float>();
    auto* by_count_bucket =
        own.at(layout::kWeights + (layout::kCounts + term.name)).view.as<float>();
    for (std::int64_t row = 0; row < table.rows; ++row) {
      weights[row] += by_count_bucket[term.values->row_count_bucket(row, false)];
    }
    std::fill_n(by_count_bucket, kCountBuckets, 0);
  });
}

void Linear::load_slots(const Stored& stored, const std::string& name, std::span<Slot> slots) {
  const auto get_each = [&](const std::string& prefix, float Slot::* member) {
    const std::string array = prefix + name;
    const auto numbers = get<float>(stored, array, {std::ssize(slots)});
    check_numbers(array, numbers, member == &Slot::moment ? Sign::kNotNegative : Sign::kAny);
    for (std::size_t row = 0; row < slots.size(); ++row) slots[row].*member = numbers[row];
  };
  std::ranges::fill(slots, Slot{});
  get_each(layout::kWeights, &Slot::weight);
  if (stored.contains(layout::kMoments + name)) get_each(layout::kMoments, &Slot::moment);
  if (stored.contains(layout::kRowsSeen)) get_each(layout::kLags, &Slot::lag);
}

void Linear::load(const Stored& stored) {
  for (std::size_t i = 0; i < tables_.size(); ++i) {
    if (!terms_[i].is_local) continue;
    Table& table = tables_[i];
    load_slots(stored, terms_[i].name, {table.slots(), table.slots() + table.rows});
    if (terms_[i].values != nullptr)
      load_slots(stored, layout::kCounts + terms_[i].name, table.by_count_bucket);
  }
}

}  // namespace hotrow::trainer
