// The `NGramHasher` class.
#include <nanobind/stl/vector.h>

#include "ops/checks.h"
#include "result.h"

namespace hotrow::bindings {
namespace {

using nb::handle;

NGramHashOptions hash_options(handle given) {
  const char* op = "NGramHasher";
  const nb::object combine = given["combine"];
  const bool is_text = nb::isinstance<nb::str>(combine);
  const bool sums = is_text && combine.equal(nb::str("sum"));
  if (!sums && !(is_text && combine.equal(nb::str("xor")))) {
    Checks(op).fail("combine is ", shown(combine), ", but must be 'xor' or 'sum'");
  }
  return {sums ? Combine::kSum : Combine::kXor, integer({op, "bits"}, given["bits"]),
          integer({op, "pad"}, given["pad"]), optional_integer({op, "boundary"}, given["boundary"]),
          truth({op, "stacked"}, given["stacked"])};
}

NGramHasher py_ngram_hasher(handle heads_in, handle options) {
  std::vector<NGramHead> heads;
  for (const handle head : heads_in) {
    const std::string name = "heads[" + std::to_string(heads.size()) + "]";
    heads.push_back({integers({"NGramHasher", (name + "[0]").c_str()}, head[0]),
                     integer({"NGramHasher", (name + "[1]").c_str()}, head[1])});
  }
  return NGramHasher(std::move(heads), hash_options(options));
}

nb::list py_seeded_heads(handle orders_in, handle heads_in, handle rows_in, handle seed_in) {
  const char* op = "NGramHasher.from_seed";
  const NGramHasher hasher =
      NGramHasher::from_seed(integers({op, "orders"}, orders_in), integer({op, "heads"}, heads_in),
                             integer({op, "rows"}, rows_in), integer({op, "seed"}, seed_in));
  nb::list heads;
  for (const NGramHead& head : hasher.heads()) {
    heads.append(nb::make_tuple(head.multipliers, head.modulus));
  }
  return heads;
}

nb::object py_hash_ngrams(const NGramHasher& hasher, handle tokens_in, handle history_in) {
  CallDevice device("NGramHasher");
  const Array tokens = device.ids("tokens", tokens_in);
  std::optional<Array> history;
  if (!history_in.is_none()) history = device.ids("history", history_in);
  Result result(device, tokens, DType::kInt64,
                tokens.view().shape().append(std::ssize(hasher.heads())));
  without_gil([&] {
    hasher(device.context(), tokens, result.view(),
           history ? std::optional<ConstView>(*history) : std::nullopt);
  });
  return result.finish();
}

}  // namespace

void bind_ngram_hasher(nb::module_& module) {
  nb::class_<NGramHasher>(module, "NGramHasher").def_prop_ro("size", &NGramHasher::size);
  define(module, "ngram_hasher", py_ngram_hasher);
  define(module, "seeded_heads", py_seeded_heads);
  define(module, "hash_ngrams", py_hash_ngrams);
}

}  // namespace hotrow::bindings
