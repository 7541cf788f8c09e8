// Work for ThreadSanitizer: every job that is split among threads, and callers that share one
// object. With the argument "planted" it makes a race, to show that one would be seen.
#include <unistd.h>

#include <numeric>
#include <thread>

#include "fuzz/arrow_text.h"
#include "fuzz/learner.h"
#include "hotrow/hotrow.h"
#include "runtime/parallel.h"
#include "sharding/stacks.h"
#include "tables/normal_rows.h"

namespace hotrow::fuzz {
namespace {

using namespace trainer;
using List = std::vector<int64_t>;

constexpr int kThreads = 4;
constexpr int kRounds = 6;
constexpr int kColumns = 12;
constexpr int64_t kRows = 9000;

void plant_race() {
  int64_t shared = 0;
  parallel_tasks(kThreads, kThreads, [&](int64_t task, int) { shared += task; });
}

void side_by_side(const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int i = 0; i < kThreads; ++i) threads.emplace_back(body, i);
}

List some_ids(Input& input, int64_t count, int64_t limit) {
  List ids(count);
  for (int64_t& id : ids) id = static_cast<int64_t>(input.noise() % limit);
  return ids;
}

/// Zeros, with their shape.
template <class T>
struct Zeros {
  explicit Zeros(const Shape& shape) : memory(shape.size()), view(memory.data(), shape) {}
  std::vector<T> memory;
  View view;
};

constexpr int64_t kIds = 33'000;  // Enough for threads in the cheapest pass over ids
constexpr int64_t kHeight = 5000;
constexpr int64_t kWidth = 6;

void gather_and_sum(const List& ids) {
  const Zeros<float> table({kHeight, kWidth});
  const Zeros<float> rows({kIds, kWidth});
  const Zeros<float> sums({kIds, kWidth});
  List listed(kIds);
  lookup_table({}, table.view, std::vector<std::int32_t>(ids.begin(), ids.end()), rows.view);
  lookup_table({},
               ConstView(table.view.data(), DType::kFloat32, {kHeight, kWidth}, {4, 4 * kHeight}),
               ids, rows.view);
  lookup_table_grad({}, rows.view, ids, sums.view);
  index_add({}, table.view, ids, rows.view, 0);
  merge_rows({}, {ids, rows.view, kHeight}, listed, sums.view);

  const Zeros<float> slabs({64, kHeight, 1});
  const Zeros<float> slices({64, 100, 1});
  const std::span few(ids.data(), 100);
  index_select({}, slabs.view, few, 1, slices.view);
  index_add({}, slabs.view, few, slices.view, 1);
  index_select_grad({}, slices.view, few, 1, slabs.view);
}

void pool_and_update(const List& ids) {
  const Zeros<float> table({kHeight, kWidth});
  const Zeros<float> table_grad({kHeight, kWidth});
  const Zeros<float> pooled({kIds / 3, kWidth});
  const Zeros<float> weights_grad({kIds / 3, 3});
  const Bags bags{ConstView(ids.data(), {kIds / 3, 3})};
  for (const Pooling mode : {Pooling::kMean, Pooling::kMax}) {
    embedding_bag({}, table.view, bags, pooled.view, {.mode = mode});
    embedding_bag_grad({}, pooled.view, table.view, bags, table_grad.view, {.mode = mode});
  }
  embedding_bag_weights_grad({}, pooled.view, table.view, bags, weights_grad.view);

  const Zeros<std::uint8_t> packed(quantize_rows_shape(table.view, 4));
  quantize_rows({}, table.view, 4, packed.view);
  embedding_bag({}, QuantizedTable{packed.view, 4}, bags, pooled.view);

  const Zeros<float> values({kIds, kWidth});
  rowwise_adagrad({}, table.view, std::vector<float>(kHeight), {ids, values.view, kHeight}, {});
  rowwise_counter({}, List(kHeight), std::vector<double>(kHeight), ids, 1, 10);
}

// Each goes to one thread.
void share_out_small_tables(const List& ids) {
  constexpr int64_t kTables = 30;
  constexpr int64_t kEach = kIds / kTables;
  const Zeros<float> grad({kEach, kTables});
  Tables tables(std::vector<TableSize>(kTables, {kHeight, 1}), {.optimizer = {.rule = "adam"}});
  tables.update({}, grad.view, {ConstView(ids.data(), {kIds, 1})});

  List rows(kIds);
  const Zeros<float> sums({kIds});
  const Addends addends{.data = grad.view.data(), .dtype = DType::kFloat32, .width = 1};
  std::vector<TableMerge> merges;
  for (int64_t at = 0; at < kIds; at += kEach) {
    merges.push_back({{std::span(ids).subspan(at, kEach), addends},
                      kHeight,
                      always({&rows[at], sums.view.data() + (4 * at), DType::kFloat32})});
  }
  host_backend().merge_rows(merges);
}

// Readers bring stale rows up to date, so even they write.
void catch_up_side_by_side(const List& ids) {
  Tables tables({{kHeight, kWidth}}, {.optimizer = {.rule = "adamw", .weight_decay = 0.1}});
  tables.update({}, Zeros<float>({9, kWidth}).view, {ConstView(ids.data(), {9, 1})});
  side_by_side([&](int thread) {
    if (thread == 0) static_cast<void>(tables.weights(0));
    tables.forward({}, {ConstView(ids.data(), {kIds, 1})}, Zeros<float>({kIds, kWidth}).view);
  });
}

void focus_and_route(const List& ids) {
  const Zeros<float> x({40, 2, 24, 24});
  similarity_focus({}, x.view, 1, {0, 1}, Zeros<float>(x.view.shape()).view);

  List places(kIds);
  const std::vector<StackedTable> tables{{0, 0}, {1, 0}, {0, kIds, ids[kIds - 1]}};
  route_rows(ids, List{0, 1, 2}, List{0, kIds / 3, kIds / 2, kIds}, tables, 2, places.data());
  draw_normal_rows(ids, 2, 0, 1, Zeros<float>({kIds, 2}).memory.data());
}

void pass_on_failures() {
  try {
    parallel_tasks(16, kThreads, [](int64_t task, int) { throw ValueError(std::to_string(task)); });
  } catch (const ValueError& error) {
    require(error.what() == std::string_view("0"), "the earliest task's error is passed on");
  }
}

void train_and_score(Recipe recipe) {
  Input input({});
  Columns columns(kColumns);
  for (int i = 0; i < kColumns; ++i) {
    const auto kind = static_cast<Kind>(i % 4);
    recipe.columns.emplace_back(std::to_string(i), kind, "1");
    for (const int64_t id : some_ids(input, kRows, int64_t{4} << i)) {
      columns[i].push_back(std::to_string(id));
    }
  }
  recipe.crosses = {{"values/0", "values/2"},  {"values/4", "buckets/16/5"},
                    {"values/6", "values/8"},  {"values/0", "values/10"},
                    {"values/2", "values/10"}, {"crosses/0", "values/4"}};
  const ArrowText arrow(columns, input);
  const TextBatch text = arrow.view(false);
  const auto learn = [&](Learner& learner, int threads) {
    set_num_threads(threads);
    learner.learn(text);
    learner.learn(text);
    return std::tuple(infer_kinds(text), learner.gains(), learner.save(Use::kTraining).size());
  };
  Learner alone(recipe);
  Learner shared(recipe);
  const auto expected = learn(alone, 1);
  const std::vector<float> scores = alone.score(text);
  require(learn(shared, kThreads) == expected, "threads change no result of training");
  side_by_side([&](int) { require(shared.score(text) == scores, "threads change no score"); });
}

void share_tables() {
  constexpr int64_t kBags = 4096;
  Tables tables({{500, kWidth}, {500, kWidth}}, {.optimizer = {.halflife = 4}});
  Input input({});
  const List ids = some_ids(input, 4 * kBags, 500);
  const Bags bags{ConstView(ids.data(), {2 * kBags, 2})};
  side_by_side([&](int thread) {
    std::vector<float> pooled(kBags * 2 * kWidth);
    const View out(pooled.data(), {kBags, 2 * kWidth});
    for (int round = 0; round < kRounds; ++round) {
      set_num_threads(1 + ((thread + round) % kThreads));
      tables.forward({}, bags, out);
      tables.update({}, out, bags);
      tables.reset_rows(1, List{round, thread});
      tables.set_lr(0.01);
      const SharedView held = tables.weights(0);
      if (thread == 0) tables.grow(round % 2, int64_t{1000} << round);
    }
  });
  require(tables.step() == int64_t{kThreads} * kRounds, "each update is counted");
}

// Two vocabularies lead the tables of two owners, in opposite orders, while others read and train.
void follow_from_several_threads() {
  std::array<Vocabulary, 2> words{Vocabulary({.max_rows = 500}), Vocabulary()};
  std::array owners{Tables({{0, 4}, {0, 4}}), Tables({{0, 4}, {0, 4}})};
  for (int i = 0; i < 4; ++i) owners.at(i / 2).follow(i % 2, words.at((i + (i / 2)) % 2));
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      List keys(200);
      List rows(200);
      const Zeros<float> out({1, 8});
      for (int round = 0; round < kRounds; ++round) {
        std::iota(keys.begin(), keys.end(), 100 * (round + thread));
        words.at(thread % 2).update(keys, rows);
        const List ids{0, 0};
        const Bags bags{{ids.data(), {2, 1}}};
        owners.at(round % 2).forward({}, bags, out.view);
        owners.at(round % 2).update({}, out.view, bags);
      }
    });
  }
  threads.clear();
  require(owners[1].weights(0).view.dim(0) == words[1].rows(), "a table has its vocabulary's rows");
}

// A view is read and dropped, and with no other word between the threads the table then moves.
void grow_after_a_reader() {
  Tables tables({{4, 4}});
  SharedView held = tables.weights(0);
  const std::weak_ptr<void> owner = held.owner;
  const std::jthread reader([own = std::move(held)]() mutable {
    require(*own.view.as<float>() != 0, "a view holds the weights");
    own.owner.reset();
  });
  while (owner.use_count() > 1) std::this_thread::yield();
  tables.grow(0, 100);
}

void share_vocabulary_and_encoder() {
  Vocabulary vocabulary({.max_rows = 3000, .halflife = 4});
  Input input({});
  const List keys = some_ids(input, 40'000, 10'000);
  const NGramEncoder encoder({0}, {keys});
  Vocabulary words;
  const std::vector<std::string_view> texts(keys.size(), "word");
  set_num_threads(kThreads);
  side_by_side([&](int thread) {
    List rows(keys.size());
    vocabulary.update(keys, rows);
    vocabulary.lookup(keys, rows);
    words.update(texts, rows);
    vocabulary.set_frozen(thread == 0);
    require(std::ssize(vocabulary.state().keys) < 3000, "max_rows bounds the rows");
    encoder({}, keys, rows);
    require(keys[rows.back()] == keys.back(), "an encoder finds a value's position");
  });
}

void evict_beside_reads(const std::filesystem::path& folder) {
  constexpr int64_t kStored = 20'000;
  constexpr int64_t kEach = 1000;
  DiskTables tables(folder, {{kStored, 16}}, {}, 68 * kStored / 2);
  std::vector<float> out(kEach * 16);
  List ids(kEach);
  for (int64_t step = 0; step < 100; ++step) {
    for (int64_t i = 0; i < kEach; ++i) ids[i] = (step * kEach + i) * (step % 7 + 1) % kStored;
    const Bags bags{ConstView(ids.data(), {kEach, 1})};
    tables.forward(bags, View(out.data(), {kEach, 16}));
    tables.update(ConstView(out.data(), {kEach, 16}), bags);
  }
  require(tables.stats().bytes_read > 0, "rows come back from the disk");
}

void prefetch_beside_steps(const List& ids) {
  const auto folder =
      std::filesystem::temp_directory_path() / ("hotrow-races-" + std::to_string(getpid()));
  constexpr int64_t kEach = 4096;
  DiskTables tables(folder, {{kHeight, 16}}, {}, 68 * 3 * kEach);
  std::vector<float> out(kEach * 16);
  const auto bags = [&](int64_t at) { return Bags{ConstView(ids.data() + at, {kEach, 1})}; };
  for (int64_t at = 0; at + (2 * kEach) <= std::ssize(ids); at += kEach) {
    tables.prefetch(bags(at + kEach));
    tables.forward(bags(at), View(out.data(), {kEach, 16}));
    tables.update(ConstView(out.data(), {kEach, 16}), bags(at));
  }
  tables.commit();
  require(tables.stats().stored_rows > 0, "rows reach the disk");
  tables.close();
  evict_beside_reads(folder / "larger");
  std::filesystem::remove_all(folder);

  std::vector<int64_t> hashed(ids.size() * 4);
  NGramHasher::from_seed({2, 3}, 2, 1000)({}, ids, View(hashed.data(), {std::ssize(ids), 4}));
}

}  // namespace
}  // namespace hotrow::fuzz

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that is a failure too
  using namespace hotrow::fuzz;
  if (argc > 1 && argv[1] == std::string_view("planted")) {
    plant_race();
    return 0;
  }
  hotrow::set_num_threads(kThreads);
  Input input({});
  const List ids = some_ids(input, kIds, kHeight);
  gather_and_sum(ids);
  pool_and_update(ids);
  share_out_small_tables(ids);
  catch_up_side_by_side(ids);
  focus_and_route(ids);
  prefetch_beside_steps(ids);
  pass_on_failures();

  // Steps that threads share; then one learner beside the others, under a budget that runs out.
  Recipe recipe;
  recipe.limits.max_values = 1 << 22;
  recipe.step_rows = 2048;
  train_and_score(recipe);
  recipe.limits.max_values = 1 << 17;
  recipe.step_rows = 256;
  recipe.factors = {.rank = 4, .lr = 0.05};
  train_and_score(recipe);

  share_tables();
  follow_from_several_threads();
  grow_after_a_reader();
  share_vocabulary_and_encoder();
}
