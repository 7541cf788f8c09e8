#include "tables/vocabulary/key_map.h"

#include <limits>

#include "ops/checks.h"
#include "runtime/parallel.h"

namespace hotrow {

constexpr std::int64_t kAhead = RowIndex::kLookAhead;
constexpr std::int64_t kKeysInCache = 1024;

KeyMap::KeyMap(const KeyMapOptions& options)
    : min_count_(options.min_count),
      max_rows_(options.max_rows.value_or(std::numeric_limits<std::int64_t>::max())),
      halflife_(options.halflife.value_or(std::numeric_limits<double>::infinity())),
      rows_(Buffer::zeros(sizeof(KeyRow), options.pages)),
      index_(16, options.pages),
      waiting_(halflife_, options.max_waiting) {
  const Checks check("Vocabulary");
  check.positive("min_count", min_count_);
  if (options.halflife) check.positive("halflife", halflife_);
  if (max_rows_ < 2) {
    check.fail("max_rows is ", max_rows_, ", but must be at least 2: row 0 is for unknown keys");
  }
}

KeyMap::KeyMap(const KeyMapOptions& options, const VocabularyState& state) : KeyMap(options) {
  check_state(state);
  const std::int64_t size = std::ssize(state.counts);
  step_ = state.step;
  if (size > 0 || !state.waiting_keys.empty()) holds_strings_ = state.holds_strings;
  reserve_rows(size + 1, state.holds_strings);
  for (std::int64_t i = 0; i < size; ++i) {
    check_interrupt_at(i);
    const std::string_view text = state.holds_strings ? state.strings[i] : std::string_view();
    const std::uint64_t key = state.holds_strings ? xxh64(text.data(), text.size()) : state.keys[i];
    if (find_exactly(key, state.holds_strings ? &text : nullptr) != 0) {
      Checks("Vocabulary")
          .fail("the key of row ", i + 1, " is listed twice, but keys must be distinct");
    }
    assign(new_row(), {key, state.counts[i], state.last_steps[i]}, KeyText(text));
  }
  waiting_.load(state);
}

/// For a state that is loaded, and for one that is about to be saved.
void KeyMap::check_state(const VocabularyState& state) const {
  const Checks check("Vocabulary");
  const std::size_t size = state.holds_strings ? state.strings.size() : state.keys.size();
  if (state.counts.size() != size || state.last_steps.size() != size ||
      std::cmp_greater_equal(size, max_rows_)) {
    check.fail("the state has ", size, " keys, ", state.counts.size(), " counts and ",
               state.last_steps.size(), " steps, but they must agree, and be below max_rows");
  }
  check.step("step", state.step);
  for (std::size_t i = 0; i < size; ++i) {
    check.positive("a count", state.counts[i]);
    if (state.last_steps[i] < 0 || state.last_steps[i] > state.step) {
      check.fail("last_steps[", i, "] is ", state.last_steps[i], ", but the step is ", state.step);
    }
  }
}

VocabularyState KeyMap::state() const {
  VocabularyState state;
  state.step = step_;
  state.holds_strings = holds_strings_.value_or(false);
  for (std::int64_t row = 1; row < size_; ++row) {
    check_interrupt_at(row);
    if (state.holds_strings) {
      state.strings.emplace_back(strings_[row].view());
    } else {
      state.keys.push_back(static_cast<std::int64_t>(key_of(row)));
    }
    state.counts.push_back(row_at(row).count);
    state.last_steps.push_back(row_at(row).last);
  }
  waiting_.save(state);
  check_state(state);
  return state;
}

void KeyMap::find(const KeySpan& batch, std::int64_t* rows) const {
  parallel_for(batch.size, kKeysForAThread, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t at = begin; at < end; at += kKeysInCache) {
      index_.find_all({batch.keys + at, batch.keys + std::min(end, at + kKeysInCache)}, rows + at,
                      [](const RowSlot& slot) { return slot.row; });
    }
    if (batch.strings != nullptr && size_ > 1) compare_strings(batch, begin, end, rows);
  });
}

KeyMap::Step KeyMap::plan(const KeySpan& batch, std::int64_t* rows) const {
  find(batch, rows);
  const Scratch<std::int64_t> misses(batch.size);
  std::int64_t* last = misses.data();
  for (std::int64_t i = 0; i < batch.size; ++i) {
    check_interrupt_at(i);
    *last = i;
    last += static_cast<int>(rows[i] == 0);
  }
  Step step{batch, rows, {misses.data(), last}};
  std::vector<Newcomer>& newcomers = step.newcomers = list_newcomers(batch, step.misses, rows);
  for (std::size_t i = 0; i < newcomers.size(); ++i) {
    check_interrupt_at(i);
    double earlier = 0;
    if (!waiting_.empty()) {
      if (i + kAhead < newcomers.size())
        waiting_.prefetch(batch.keys[newcomers[i + kAhead].position]);
      earlier = waiting_.count(batch.keys[newcomers[i].position], step_ + 1);
    }
    newcomers[i].count += earlier;
    if (newcomers[i].count >= min_count_) step.admitted.push_back(&newcomers[i]);
    const bool has_row =
        newcomers[i].count >= min_count_ && std::ssize(step.admitted) <= max_rows_ - size_;
    step.added += has_row ? 1 : 0;
    step.strangers += !has_row && earlier == 0 ? 1 : 0;
  }
  std::sort(step.admitted.begin() + step.added, step.admitted.end(),
            [](const Newcomer* a, const Newcomer* b) {
              return a->count != b->count ? a->count > b->count : a < b;
            });
  step.recycled.reserve(step.admitted.size() - step.added);
  if (batch.strings == nullptr) return step;
  step.texts.reserve(step.admitted.size());
  for (const Newcomer* each : step.admitted) step.texts.emplace_back(batch.strings[each->position]);
  return step;
}

void KeyMap::reserve(const Step& step) {
  reserve_rows(size_ + step.added, step.batch.strings != nullptr);
  waiting_.reserve(step.strangers);
  if (std::ssize(step.admitted) > step.added) queue_.reserve(max_rows_, step.batch.size);
}

void KeyMap::reserve_rows(std::int64_t rows, bool for_strings) {
  constexpr std::int64_t kBytes = sizeof(KeyRow);
  rows_.grow(rows * kBytes);
  rows_.populate(size_ * kBytes, rows * kBytes);
  index_.reserve(rows - 1, max_rows_);
  if (for_strings && std::cmp_greater(rows, strings_.capacity())) {
    strings_.reserve(std::max(rows, std::min(2 * size_, max_rows_)));
  }
}

void KeyMap::take(Step& step) {
  ++step_;
  if (step.batch.size > 0) holds_strings_ = step.batch.strings != nullptr;
  // A miss holds its newcomer's number, which is set aside while the known keys are counted.
  for (const std::int64_t i : step.misses) step.rows[i] = ~step.rows[i];
  count_known(step.batch, step.rows);
  admit(step);
  for (const std::int64_t i : step.misses) step.rows[i] = step.newcomers[~step.rows[i]].row;
}

std::vector<std::int64_t> KeyMap::update(const KeySpan& batch, std::int64_t* rows) {
  Step step = plan(batch, rows);
  reserve(step);
  take(step);
  return std::move(step.recycled);
}

// The keys with negative rows are counted in row 0, which spares a branch.
void KeyMap::count_known(const KeySpan& batch, const std::int64_t* rows) {
  KeyRow* const all = &row_at(0);
  const std::int64_t count = batch.size;
  const std::int64_t step = step_;
  const double halflife = halflife_;
  const auto own = [=](std::int64_t i) { return all + (rows[i] & ~(rows[i] >> 63)); };
  for (std::int64_t i = 0; i < count; ++i) {
    const KeyRow* coming = own(std::min(i + kAhead, count - 1));
    __builtin_prefetch(&coming->count);
    __builtin_prefetch(&coming->last);  // It may be in the next line.
    KeyRow* row = own(i);
    touch(row->count, row->last, step, halflife, batch.times_of(i));
  }
}

std::int64_t KeyMap::find_exactly(std::uint64_t key, const std::string_view* text) const {
  return index_
      .find(key,
            [&](const RowSlot& slot) {
              return text == nullptr || strings_[slot.row].view() == *text;
            })
      .row;
}

// Rows that were found by hash alone are almost always right.
void KeyMap::compare_strings(const KeySpan& batch, std::int64_t begin, std::int64_t end,
                             std::int64_t* rows) const {
  for (std::int64_t i = begin; i < end; ++i) {
    if (i + kAhead < end) __builtin_prefetch(&strings_[rows[i + kAhead]]);
    if (i + (kAhead / 2) < end) __builtin_prefetch(strings_[rows[i + (kAhead / 2)]].view().data());
    if (rows[i] != 0 && strings_[rows[i]].view() != batch.strings[i]) {
      rows[i] = find_exactly(batch.keys[i], &batch.strings[i]);
    }
  }
}

std::int64_t KeyMap::new_row() {
  if (holds_strings_.value_or(false)) strings_.emplace_back();
  return size_++;
}

void KeyMap::assign(std::int64_t row, const KeyRow& own, KeyText text) {
  if (holds_strings_.value_or(false)) strings_[row] = std::move(text);
  row_at(row) = own;
  index_.insert({own.key, row});
  fingerprint_ ^= mix64(own.key, row);
}

// Gives rows to the newcomers that have earned one, while there are any to give.
void KeyMap::admit(Step& step) {
  const auto key = [&](const Newcomer& newcomer) { return step.batch.keys[newcomer.position]; };
  for (std::int64_t i = 0; i < std::ssize(step.admitted); ++i) {
    if (i + kAhead < std::ssize(step.admitted)) index_.prefetch(key(*step.admitted[i + kAhead]));
    Newcomer& newcomer = *step.admitted[i];
    if (i < step.added) {
      newcomer.row = new_row();
    } else {
      const std::int64_t row = queue_.coldest({&row_at(0), static_cast<std::size_t>(size_)}, step_);
      // A flood of new keys may take the colder half of the rows, but not the hotter half.
      const bool flooded = std::ssize(step.recycled) >= max_rows_ / 2;
      if (row == 0 || (flooded && count_of(row) > newcomer.count)) break;
      index_.erase(index_.find(key_of(row), [&](const RowSlot& slot) { return slot.row == row; }));
      fingerprint_ ^= mix64(key_of(row), row);
      step.recycled.push_back(newcomer.row = row);
    }
    if (!waiting_.empty()) waiting_.erase(key(newcomer));
    assign(newcomer.row, {key(newcomer), newcomer.count, step_},
           step.texts.empty() ? KeyText() : std::move(step.texts[i]));
  }
  const std::vector<Newcomer>& newcomers = step.newcomers;
  if (step.added == std::ssize(newcomers)) return;
  for (std::size_t i = 0; i < newcomers.size(); ++i) {
    if (i + kAhead < newcomers.size()) waiting_.prefetch(key(newcomers[i + kAhead]));
    if (newcomers[i].row == 0) waiting_.put(key(newcomers[i]), newcomers[i].count, step_);
  }
}

}  // namespace hotrow
