// All that the C++ headers promise to keep. A name, type or order that changes fails to compile, a
// function that is gone from the library fails to link, and a field's default that changes fails to
// run. New overloads pass, and so do new last enumerators, fields and optional parameters.
#include <hotrow/hotrow.h>

#include <concepts>
#include <iostream>
#include <source_location>

using namespace hotrow;
using Int = std::int64_t;
using Ints = std::vector<Int>;
using std::optional;

// These functions never run. They are external, so that their calls must link.
namespace calls {

template <class T>
void gives(const std::same_as<T> auto& /*result*/) {}

void runtime(Int n, DType dtype) {
  set_num_threads(n);
  gives<int>(get_num_threads());
  gives<std::string_view>(instruction_set());
  gives<std::string_view>(version());
  gives<int>(cuda_device_count());
  check_cuda_devices();
  gives<Int>(size_of(dtype));
  gives<std::string_view>(name_of(dtype));
}

void shapes(const Shape& shape, Shape& own, std::span<const Int> extents, Int n, int dim) {
  own = {n, n};
  own = Shape(extents);
  own[dim] = n;
  gives<Int>(shape[dim]);
  gives<int>(shape.rank());
  gives<const Int*>(shape.begin());
  gives<const Int*>(shape.end());
  gives<Int>(shape.size());
  gives<Shape>(shape.append(n));
  gives<Shape>(shape.slice(dim, dim));
  gives<std::string>(to_string(shape));
}

template <class V, class Void, class Byte, class Float>
void views(const V& view, V& own, Void* data, Float* floats, const Shape& shape, int dim) {
  static_assert(std::copyable<V> && std::convertible_to<View, V>);
  static_assert(std::convertible_to<std::span<Float>, V> && std::convertible_to<Ints&, V>);
  own = {data, DType::kInt8, shape, shape};
  own = {data, DType::kInt8, shape};
  own = {floats, shape};
  gives<Byte*>(view.data());
  gives<DType>(view.dtype());
  gives<Shape>(view.shape());
  gives<Shape>(view.strides());
  gives<int>(view.rank());
  gives<Int>(view.dim(dim));
  gives<Int>(view.size());
  gives<Float*>(view.template as<float>());
  gives<bool>(view.is_contiguous());
  gives<bool>(view.is_contiguous(dim));
}

void both_views(View& view, ConstView& in, const Shape& shape) {
  views<View, void, std::byte, float>(view, view, nullptr, nullptr, shape, 0);
  views<ConstView, const void, const std::byte, const float>(in, in, nullptr, nullptr, shape, 0);
}

void gathers(const Context& on, const ConstView& in, const View& out, Int n,
             const GradOptions& options) {
  gives<Shape>(lookup_table_shape(in, in));
  lookup_table(on, in, in, out);
  gives<Shape>(lookup_table_grad_shape(in, in, n));
  lookup_table_grad(on, in, in, out);
  lookup_table_grad(on, in, in, out, options);
  gives<Int>(lookup_table_sparse_grad(on, in, in, n, out, out));
  gives<Int>(lookup_table_sparse_grad(on, in, in, n, out, out, options));

  gives<Shape>(index_select_shape(in, in, n));
  index_select(on, in, in, n, out);
  gives<Shape>(index_select_grad_shape(in, n, n));
  index_select_grad(on, in, in, n, out);
  index_select_grad(on, in, in, n, out, true);
  index_add(on, out, in, in);
  index_add(on, out, in, in, n);
}

void pooling(const Context& on, const ConstView& in, const View& out, const Bags& bags,
             const QuantizedTable& packed, const BagOptions& options) {
  gives<Int>(bag_count(bags));
  embedding_bag(on, in, bags, out);
  embedding_bag(on, in, bags, out, options);
  embedding_bag(on, packed, bags, out);
  embedding_bag(on, packed, bags, out, options);
  embedding_bag_grad(on, in, in, bags, out);
  embedding_bag_grad(on, in, in, bags, out, options);
  gives<Int>(embedding_bag_sparse_grad(on, in, in, bags, out, out));
  gives<Int>(embedding_bag_sparse_grad(on, in, in, bags, out, out, options));
  embedding_bag_weights_grad(on, in, in, bags, out);
  embedding_bag_weights_grad(on, in, in, bags, out, options);
}

void packing(const Context& on, const ConstView& in, const View& out, Int bits,
             const QuantizedTable& packed) {
  gives<Shape>(quantize_rows_shape(in, bits));
  quantize_rows(on, in, bits, out);
  gives<Shape>(dequantize_rows_shape(packed));
  dequantize_rows(on, packed, out);
  lookup_table(on, packed, in, out);
}

void updates(const Context& on, const ConstView& in, const View& out, Int n, double x,
             const SparseRows& sparse, const RowwiseAdagradOptions& options) {
  gives<Int>(merge_rows(on, sparse, out, out));
  gives<Shape>(to_dense_shape(sparse));
  to_dense(on, sparse, out);
  to_dense(on, sparse, out, true);
  rowwise_counter(on, out, out, in, n, x);
  rowwise_adagrad(on, out, out, sparse, options);
}

void features(const Context& on, const ConstView& in, const View& out, Int n, const Ints& list,
              const std::vector<Ints>& lists) {
  similarity_focus(on, in, n, list, out);
  ngram_from_categorical(on, in, list, lists, out);
  const NGramEncoder encoder(list, lists);
  gives<NGramEncoder>(NGramEncoder::from_flat(list, list, list));
  gives<Int>(encoder.size());
  encoder(on, in, out);
}

void hashed(const Context& on, const ConstView& in, const View& out, Int n, const Ints& list) {
  const NGramHashOptions options{Combine::kSum, n, n, n, false};
  const NGramHasher hasher({NGramHead{list, n}}, options);
  gives<NGramHasher>(NGramHasher::from_seed(list, n, n, 0U, {.combine = Combine::kXor}));
  gives<Int>(hasher.size() + hasher.heads()[0].modulus + hasher.options().bits);
  hasher(on, in, out);
  hasher(on, in, out, in);
}

void on_disk(const ConstView& in, const View& out, Int n, const Bags& bags,
             const std::vector<TableSize>& sizes, const TablesOptions& options) {
  DiskTables tables("folder", sizes, options, n, {BasePart{n, "file", n, n, DType::kFloat32}});
  tables = DiskTables("folder", sizes);
  tables = DiskTables::open("folder", DiskTables::kDefaultMemory);
  gives<Shape>(tables.output_shape(bags));
  gives<DType>(tables.output_dtype());
  tables.prefetch(bags);
  tables.forward(bags, out);
  tables.update(in, bags);
  tables.read(n, in, out);
  gives<Ints>(tables.changed_rows(n));
  tables.set_lr(tables.lr());
  const DiskStats stats = tables.stats();
  gives<Int>(stats.hits + stats.misses + stats.prefetched + stats.bytes_read + stats.bytes_written +
             stats.stored_rows + tables.step() + tables.sizes()[0].rows);
  gives<TablesOptions>(tables.options());
  tables.commit();
  tables.close();
  gives<bool>(tables.is_closed());
}

void tables(const Context& on, const ConstView& in, const View& out, Int n, double x,
            const Bags& bags, const std::vector<TableSize>& sizes, const TablesOptions& options) {
  const Tables fixed(sizes);
  gives<Shape>(fixed.output_shape(bags));
  gives<DType>(fixed.output_dtype());
  fixed.forward(on, bags, out);
  gives<Int>(fixed.size());
  gives<SharedView>(fixed.weights(n));
  gives<SharedView>(fixed.moments(n));
  gives<SharedView>(fixed.counter(n));
  gives<SharedView>(fixed.prev_iter(n));
  gives<Int>(fixed.step());

  Tables own(sizes, options);
  own.update(on, in, bags);
  own.move_to(on);
  own.grow(n, n);
  own.reset_rows(n, in);
  own.set_step(n);
  own.set_lr(x);
  own.set_lr(own.lr());
  Vocabulary followed;
  own.follow(n, followed);
}

void vocabularies(const ConstView& in, const View& out, std::span<const std::string_view> strings,
                  const VocabularyOptions& options, const VocabularyState& state) {
  const Vocabulary fixed(options, state);
  fixed.lookup(in, out);
  fixed.lookup(strings, out);
  gives<Int>(fixed.rows());
  gives<std::vector<double>>(fixed.counts());
  gives<bool>(fixed.frozen());
  gives<VocabularyState>(fixed.state());

  Vocabulary own;
  own = Vocabulary(options);
  gives<Ints>(own.update(in, out));
  gives<Ints>(own.update(strings, out));
  own.set_frozen(true);
}

}  // namespace calls

namespace {

template <class Enum>
consteval bool numbered_in_order(std::initializer_list<Enum> enumerators) {
  int number = 0;
  return std::ranges::all_of(enumerators, [&](Enum e) { return static_cast<int>(e) == number++; });
}

using enum DType;
static_assert(numbered_in_order({kBool,     kInt8,    kInt16,   kInt32,     kInt64,
                                 kUInt8,    kUInt16,  kUInt32,  kUInt64,    kFloat16,
                                 kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128,
                                 kBytes1,   kBytes2,  kBytes4,  kBytes8,    kBytes16}));
static_assert(numbered_in_order({Device::kCpu, Device::kCuda}));
static_assert(numbered_in_order({Pooling::kSum, Pooling::kMean, Pooling::kMax}));
static_assert(dtype_of<bool>() == kBool && dtype_of<int>() == kInt32 &&
              dtype_of<std::uint64_t>() == kUInt64 && dtype_of<Float16>() == kFloat16 &&
              dtype_of<BFloat16>() == kBFloat16 && dtype_of<double>() == kFloat64);

static_assert(std::derived_from<IndexError, std::out_of_range>);
static_assert(std::derived_from<ValueError, std::invalid_argument>);
static_assert(std::derived_from<TypeError, std::invalid_argument>);

static_assert(Shape::kMaxRank >= 64 && std::regular<Shape>);
static_assert(std::copyable<NGramEncoder> && std::movable<Tables> && std::movable<Vocabulary>);

struct Lender : Workspace {
  void* allocate(Int /*bytes*/) override { return nullptr; }
};
static_assert(std::default_initializable<Lender> && std::has_virtual_destructor_v<Workspace>);

/// Checks a struct's first fields, in the order in which braces fill them.
class Fields {
 public:
  template <class Struct>
  explicit Fields(const Struct& object) : start_(address(object)) {
    static_assert(std::is_aggregate_v<Struct>);
  }

  template <class T>
  Fields& next(const std::same_as<T> auto& field,
               std::source_location where = std::source_location::current()) {
    const std::size_t offset = (end_ + alignof(T) - 1) / alignof(T) * alignof(T);
    if (address(field) != start_ + offset) fail("a field has moved", where);
    end_ = offset + sizeof(field);  // NOLINT(bugprone-sizeof-*)
    return *this;
  }

  template <class T>
  Fields& next(const std::same_as<T> auto& field, const auto& usual,
               std::source_location where = std::source_location::current()) {
    if (field != usual) fail("a default has changed", where);
    return next<T>(field, where);
  }

 private:
  static std::uintptr_t address(const auto& x) { return reinterpret_cast<std::uintptr_t>(&x); }

  static void fail(const std::string& fault, std::source_location where) {
    throw std::logic_error("line " + std::to_string(where.line()) + ": " + fault);
  }

  std::uintptr_t start_;
  std::size_t end_ = 0;
};

void check_arguments(const View& any) {
  const Float16 half{};
  Fields(half).next<std::uint16_t>(half.bits);

  const BFloat16 brain{};
  Fields(brain).next<std::uint16_t>(brain.bits);

  const Context context;
  Fields(context)
      .next<Device>(context.device, Device::kCpu)
      .next<int>(context.device_index, 0)
      .next<void*>(context.stream, nullptr)
      .next<Workspace*>(context.workspace, nullptr)
      .next<bool>(context.strict, false);

  const Bags bags{any};
  Fields(bags)
      .next<ConstView>(bags.ids)
      .next<optional<ConstView>>(bags.offsets, std::nullopt)
      .next<optional<ConstView>>(bags.weights, std::nullopt);

  const SparseRows sparse{any, any};
  Fields(sparse)
      .next<ConstView>(sparse.rows)
      .next<ConstView>(sparse.values)
      .next<Int>(sparse.height, 0);

  const QuantizedTable table{any};
  Fields(table).next<ConstView>(table.packed).next<Int>(table.bits, 8);

  const TableSize size;
  Fields(size).next<Int>(size.rows, 0).next<Int>(size.width, 0);

  const SharedView shared{any, nullptr};
  Fields(shared).next<View>(shared.view).next<std::shared_ptr<void>>(shared.owner);

  const VocabularyState state;
  Fields(state)
      .next<Ints>(state.keys)
      .next<std::vector<std::string>>(state.strings)
      .next<std::vector<double>>(state.counts)
      .next<Ints>(state.last_steps)
      .next<Ints>(state.waiting_keys)
      .next<std::vector<float>>(state.waiting_counts)
      .next<std::vector<std::uint32_t>>(state.waiting_steps)
      .next<Int>(state.step, 0)
      .next<bool>(state.holds_strings, false)
      .next<bool>(state.frozen, false);
}

void check_options() {
  const GradOptions grad;
  Fields(grad)
      .next<optional<Int>>(grad.padding_idx, std::nullopt)
      .next<bool>(grad.out_is_zero, false);

  const BagOptions bag;
  Fields(bag)
      .next<Pooling>(bag.mode, Pooling::kSum)
      .next<optional<Int>>(bag.padding_idx, std::nullopt)
      .next<bool>(bag.out_is_zero, false);

  const RowwiseAdagradOptions adagrad;
  Fields(adagrad)
      .next<double>(adagrad.lr, 0.01)
      .next<double>(adagrad.eps, 1e-8)
      .next<double>(adagrad.weight_decay, 0.0)
      .next<optional<ConstView>>(adagrad.counter, std::nullopt)
      .next<optional<double>>(adagrad.halflife, std::nullopt)
      .next<std::uint64_t>(adagrad.seed, 0U);

  const CowClip clip;
  Fields(clip).next<double>(clip.ratio, 1.0).next<double>(clip.floor, 1e-5);

  const Optimizer optimizer;
  Fields(optimizer)
      .next<std::string>(optimizer.rule, "rowwise_adagrad")
      .next<double>(optimizer.lr, 0.01)
      .next<optional<double>>(optimizer.eps, std::nullopt)
      .next<double>(optimizer.weight_decay, 0.0)
      .next<double>(optimizer.beta1, 0.9)
      .next<double>(optimizer.beta2, 0.999)
      .next<double>(optimizer.initial_accumulator_value, 0.0)
      .next<optional<double>>(optimizer.halflife, std::nullopt)
      .next<optional<CowClip>>(optimizer.cowclip, std::nullopt)
      .next<std::map<std::string, double>>(optimizer.own);

  const TablesOptions tables;
  Fields(tables)
      .next<Optimizer>(tables.optimizer)
      .next<DType>(tables.dtype, kFloat32)
      .next<Pooling>(tables.mode, Pooling::kSum)
      .next<std::uint64_t>(tables.seed, 0U)
      .next<Ints>(tables.features, Ints{})
      .next<optional<double>>(tables.init_scale, std::nullopt);

  const VocabularyOptions vocabulary;
  Fields(vocabulary)
      .next<double>(vocabulary.min_count, 1.0)
      .next<optional<Int>>(vocabulary.max_rows, std::nullopt)
      .next<optional<double>>(vocabulary.halflife, std::nullopt);
}

}  // namespace

int main() try {
  check_arguments({nullptr, kInt64, {0}});
  check_options();
} catch (const std::exception& error) {
  std::cerr << "surface.cpp, " << error.what() << '\n';
  return 1;
}
