// Tables and Vocabulary. The Python tests follow them over many steps.
#include <set>

#include "bag_support.h"

namespace hotrow::test {
namespace {

constexpr std::array kRules{"sgd", "adagrad", "rowwise_adagrad", "adam"};

Bytes bytes_of(const SharedView& shared) {
  const View& view = shared.view;
  return {view.data(), view.data() + (view.size() * size_of(view.dtype()))};
}

Values values_of(const SharedView& shared) {
  const Array copy(shared.view.dtype(), shared.view.shape());
  std::ranges::copy(bytes_of(shared), copy.data());
  return copy.values();
}

// One step of two features that share a table. Returns the table's bits.
Bytes check_step(const char* rule, DType dtype, const Way& way, int64_t rows, int64_t width,
                 int64_t batch) {
  SCOPED_TRACE(describe(dtype, {rows, width}) + " " + rule + " " + way.name);
  Random random(width);
  const bool clipped = random.below(2) == 0;
  const Optimizer optimizer{
      .rule = rule,
      .lr = 0.1,
      .eps = 0.1,
      .weight_decay = 0.2,
      .halflife = 9,
      .cowclip = clipped ? std::optional(CowClip{.ratio = 0.3, .floor = 0}) : std::nullopt};
  Tables tables({{1, 1}, {rows, width}},
                {.optimizer = optimizer, .dtype = dtype, .mode = way.mode, .features = {1, 1}});
  tables.move_to(here());
  Values expected = values_of(tables.weights(1));
  const RandomBags bags(random, way, 2 * batch, rows);
  const auto by_sample = [&](const Values& by_feature) {
    Ids order;
    for (int64_t i = 0; i < 2 * batch; ++i) order.push_back((i % 2 * batch) + (i / 2));
    return reference::index_select(by_feature, {1, 2 * batch, width}, order);
  };
  const DType grad_type = kFloats.at(random.below(4));
  const Values addends = random.values(2 * batch * width, grad_type);
  const auto pooled = reference::embedding_bag(expected, width, bags.plain(), addends);

  const Array out(tables.output_dtype(), tables.output_shape(bags),
                  random.aligned_offset(tables.output_dtype()));
  tables.forward(here(), bags, out);
  EXPECT_TRUE(close(out.values(), by_sample(pooled.out), 0, 1e-5));

  Values counts(rows);
  for (const int64_t id : bags.plain().ids) ++counts[id];
  const auto norm = [](const Values& v) {
    return std::sqrt(std::inner_product(v.begin(), v.end(), v.begin(), 0.0));
  };
  for (int64_t row = 0; row < rows; ++row) {
    if (counts[row] == 0) continue;
    const Values w = reference::index_select(expected, {1, rows, width}, {row});
    Values g = reference::index_select(pooled.table_grad, {1, rows, width}, {row});
    const double scale = clipped ? std::min(1.0, counts[row] * 0.3 * norm(w) / norm(g)) : 1;
    for (double& value : g) value *= scale;
    std::ranges::copy(reference::first_step(rule, w, g, 0.1, 0.1, 0.2),
                      expected.begin() + (row * width));
  }
  tables.update(
      here(),
      Array(grad_type, {batch, 2 * width}, by_sample(addends), random.below(2) * random.below(64)),
      bags);
  EXPECT_TRUE(close(values_of(tables.weights(1)), expected, last_place(dtype), 1e-5));
  EXPECT_TRUE(close(values_of(tables.counter(1)), counts, 1e-12));
  return bytes_of(tables.weights(1));
}

TEST(Tables, TrainsRowsOfEveryWidthAndTypeByEachRule) {
  for (const char* rule : kRules) {
    for (const DType dtype : kFloats) {
      for (const Way& way : kWays) {
        for (const int width : kWidths) {
          if (width > 0) check_step(rule, dtype, way, 8, width, 3);
        }
      }
    }
  }
}

TEST(Tables, GivesTheSameBitsAtAnyThreadCount) {
  for (std::size_t i = 0; i < kRules.size(); ++i) {
    std::set<Bytes> outcomes;
    at_each_thread_count([&] {
      outcomes.insert(check_step(kRules.at(i), kFloats.at(i), kWays.at(i), 5000, 17, 3001));
    });
    EXPECT_EQ(outcomes.size(), 1U);
  }
}

TEST(Tables, FindsANonFiniteGradientAtEveryPosition) {
  Tables tables({{2, 16}, {2, 3}});
  tables.move_to(here());
  const Bytes before = bytes_of(tables.weights(0));
  for (const DType dtype : kFloats) {
    for (int position = 0; position < 38; ++position) {
      Values addends(38, 1);
      addends[position] = position % 2 == 0 ? kNan : -kInfinity;
      const Array grad(dtype, {2, 19}, addends);
      EXPECT_THROW(tables.update(here(), grad, {Ids{0, 1, 0, 1}, Ids{0, 1, 2, 3, 4}}), ValueError);
    }
  }
  EXPECT_EQ(bytes_of(tables.weights(0)), before);
  EXPECT_EQ(tables.step(), 0);
}

TEST(Tables, TakesItsUsualStepOnAGradientWhoseSquareOverflows) {
  const auto trained = [](const Optimizer& optimizer, DType dtype, double size) {
    Tables tables({{1, 3}}, {.optimizer = optimizer, .dtype = dtype});
    tables.move_to(here());
    const Array grad(dtype, {1, 3}, Values{size, -size, 0});
    for (int step = 0; step < 5; ++step) tables.update(here(), grad, {Ids{0}, Ids{0, 1}});
    for (const double moment : values_of(tables.moments(0))) EXPECT_TRUE(std::isfinite(moment));
    return values_of(tables.weights(0));
  };
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const Optimizer& optimizer :
         {Optimizer{.rule = "adagrad"}, Optimizer{.rule = "adam"},
          Optimizer{.rule = "rowwise_adagrad"}, Optimizer{.rule = "sgd", .cowclip = CowClip{}}}) {
      SCOPED_TRACE(optimizer.rule);
      EXPECT_TRUE(close(trained(optimizer, dtype, 1e30), trained(optimizer, dtype, 100), 0, 1e-5));
    }
    EXPECT_TRUE(close({trained({.rule = "sgd", .lr = 1}, dtype, 1e30)[1]}, {5e30}, 1e-5));
  }
}

TEST(Tables, GrowsWithoutLosingRowsOrViews) {
  const TablesOptions options{
      .optimizer = {.rule = "adam", .initial_accumulator_value = 1, .halflife = 5}};
  Tables growing({{3, 7}}, options);
  Tables large({{200'000, 7}}, options);
  const std::vector<float> grad(7, 1);
  for (Tables* tables : {&growing, &large}) {
    tables->update({}, {grad.data(), {1, 7}}, {Ids{0, 2}, Ids{0, 2}});
  }
  const SharedView held = growing.weights(0);
  const Bytes trained = bytes_of(held);
  for (const int64_t rows : {4, 1000, 90'000, 200'000}) growing.grow(0, rows);
  EXPECT_EQ(bytes_of(held), trained);
  const auto state = [](const Tables& tables) {
    return std::vector{bytes_of(tables.weights(0)), bytes_of(tables.moments(0)),
                       bytes_of(tables.counter(0)), bytes_of(tables.prev_iter(0))};
  };
  EXPECT_TRUE(state(growing) == state(large));

  EXPECT_THROW(growing.reset_rows(0, Ids{0, 200'000}), IndexError);
  EXPECT_THROW(growing.grow(1, 5), IndexError);
  EXPECT_TRUE(state(growing) == state(large));
  growing.reset_rows(0, Ids{2, 0, 2});
  EXPECT_TRUE(state(growing) == state(Tables({{200'000, 7}}, options)));
}

TEST(Vocabulary, NumbersKeysAsTheyFirstAppear) {
  at_each_thread_count([] {
    Random random;
    Vocabulary vocabulary;
    std::map<int64_t, int64_t> known;
    for (const int64_t count : {0, 1, 7, 33, 1000, 50'001}) {
      const Ids keys = random.ids(count, 1 + (2 * count));
      Values expected;
      for (const int64_t key : keys) {
        expected.push_back(static_cast<double>(known.emplace(key, known.size() + 1).first->second));
      }
      const Array rows(DType::kInt64, {count});
      const Array found(DType::kInt64, {count});
      EXPECT_TRUE(vocabulary.update(random.id_array(keys), rows).empty());
      vocabulary.lookup(random.id_array(keys), found);
      EXPECT_TRUE(close(rows.values(), expected));
      EXPECT_TRUE(close(found.values(), expected));
    }
    EXPECT_EQ(vocabulary.rows(), std::ssize(known) + 1);
  });
}

// Keeps the key of each row, as a caller would from the results alone.
template <class Key, class Spell>
void check_churn(const Spell& spell, std::vector<Key> VocabularyState::* listed) {
  using Given = std::conditional_t<std::is_same_v<Key, std::string>, std::string_view, Key>;
  const VocabularyOptions options{.min_count = 2, .max_rows = 300, .halflife = 10};
  Vocabulary steady(options);
  Random random;
  std::vector<Key> owners;
  int64_t evictions = 0;
  for (int step = 0; step < 100; ++step) {
    std::vector<Key> keys;
    for (const int64_t number : random.ids(random.below(400), 2000)) keys.push_back(spell(number));
    const std::vector<Given> given(keys.begin(), keys.end());
    Vocabulary restarted(options, steady.state());
    Ids rows(keys.size());
    Ids again(keys.size());
    const Ids recycled = steady.update(given, rows);
    ASSERT_EQ(restarted.update(given, again), recycled);
    ASSERT_EQ(again, rows);
    evictions += std::ssize(recycled);
    for (std::size_t i = 0; i < keys.size(); ++i) {
      if (rows[i] > std::ssize(owners)) owners.push_back(keys[i]);
      if (std::ranges::count(recycled, rows[i]) == 1) owners.at(rows[i] - 1) = keys[i];
    }
    ASSERT_EQ(steady.state().*listed, owners);
    Ids found(owners.size());
    steady.lookup(std::vector<Given>(owners.begin(), owners.end()), found);
    for (int64_t i = 0; i < std::ssize(found); ++i) ASSERT_EQ(found[i], i + 1);
  }
  EXPECT_EQ(steady.rows(), 300);
  EXPECT_GT(evictions, 1000);
}

TEST(Vocabulary, KeepsItsKeysThroughEvictionsAndRestarts) {
  check_churn([](int64_t number) { return (number - 1000) * (int64_t{1} << 40); },
              &VocabularyState::keys);
  check_churn([](int64_t number) { return std::string(number % 40, 'x') + std::to_string(number); },
              &VocabularyState::strings);
}

TEST(Vocabulary, RefusesAStateThatContradictsItself) {
  Vocabulary vocabulary({.min_count = 2});
  Ids rows(5);
  vocabulary.update(Ids{4, 4, 5, 5, 6}, rows);
  const std::vector<std::function<void(VocabularyState&)>> damages{
      [](VocabularyState& state) { state.keys[1] = state.keys[0]; },
      [](VocabularyState& state) { state.counts.pop_back(); },
      [](VocabularyState& state) { state.counts[0] = kNan; },
      [](VocabularyState& state) { state.last_steps.clear(); },
      [](VocabularyState& state) { state.waiting_counts.clear(); },
      [](VocabularyState& state) { state.holds_strings = true; }};
  for (const auto& damage : damages) {
    VocabularyState state = vocabulary.state();
    damage(state);
    EXPECT_THROW(Vocabulary({.min_count = 2}, state), ValueError);
  }
  EXPECT_THROW(Vocabulary({.max_rows = 2}, vocabulary.state()), ValueError);
}

}  // namespace
}  // namespace hotrow::test
