#include "hotrow/ngram_hasher.h"

#include <bit>

#include "common/hash.h"
#include "ops/checks.h"

namespace hotrow {
namespace {

constexpr std::int64_t kMostHeads = 4096;
constexpr std::int64_t kMostSeededRows = std::int64_t{1} << 40;
constexpr std::array kTokenTypes{DType::kInt8,  DType::kInt16,  DType::kInt32,  DType::kInt64,
                                 DType::kUInt8, DType::kUInt16, DType::kUInt32, DType::kUInt64};

std::int64_t prime_from(std::int64_t number) {
  const auto is_prime = [](std::int64_t n) {
    for (std::int64_t factor = 2; factor * factor <= n; ++factor) {
      if (n % factor == 0) return false;
    }
    return n > 1;
  };
  while (!is_prime(number)) ++number;
  return number;
}

std::vector<HashHead> hash_heads(std::span<const NGramHead> heads, bool stacked) {
  std::vector<HashHead> all(heads.size());
  for (std::size_t h = 0; h < heads.size(); ++h) {
    const auto& [multipliers, modulus] = heads[h];
    HashHead& own = all[h];
    std::ranges::copy(multipliers, own.multipliers);
    own.order = static_cast<int>(multipliers.size());
    own.repeats_multipliers = h > 0 && multipliers == heads[h - 1].multipliers;
    own.shift = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(modulus - 1)));
    own.reciprocal = static_cast<std::uint64_t>((__uint128_t{1} << (63 + own.shift)) / modulus) + 1;
    own.modulus = modulus;
    own.offset = h > 0 && stacked ? all[h - 1].offset + all[h - 1].modulus : 0;
  }
  return all;
}

Tokens tokens_in(const ConstView& view) {
  return {view.data(), view.dtype(), view.dim(view.rank() - 1)};
}

}  // namespace

NGramHasher::NGramHasher(std::vector<NGramHead> heads, const NGramHashOptions& options)
    : heads_(std::move(heads)), options_(options) {
  const Checks check("NGramHasher");
  if (heads_.empty() || std::ssize(heads_) > kMostHeads) {
    check.fail("there are ", heads_.size(), " heads, but there must be from 1 to ", kMostHeads);
  }
  if (options.bits != 64 && options.bits != 32) {
    check.fail("bits is ", options.bits, ", but must be 64 or 32");
  }
  for (std::size_t h = 0; h < heads_.size(); ++h) {
    const auto& [multipliers, modulus] = heads_[h];
    if (multipliers.empty() || multipliers.size() > kLongestNGram) {
      check.fail("heads[", h, "] has ", multipliers.size(),
                 " multipliers, but must have from 1 to ", kLongestNGram);
    }
    if (modulus < 1)
      check.fail("heads[", h, "] has the modulus ", modulus, ", but it must be above 0");
    if (options.stacked && modulus > INT64_MAX - size_) {
      check.fail("the moduli up to heads[", h, "] add up to more than int64 holds");
    }
    size_ = options.stacked ? size_ + modulus : std::max(size_, modulus);
  }
}

NGramHasher NGramHasher::from_seed(const std::vector<std::int64_t>& orders, std::int64_t heads,
                                   std::int64_t rows, std::uint64_t seed,
                                   const NGramHashOptions& options) {
  const Checks check("NGramHasher.from_seed");
  if (heads < 1 || heads > kMostHeads / std::max<std::int64_t>(std::ssize(orders), 1)) {
    check.fail("heads is ", heads, ", but must be above 0, and at most ", kMostHeads, " in all");
  }
  if (rows < 1 || rows > kMostSeededRows)
    check.fail("rows is ", rows, ", but must be from 1 to 2^40");
  std::vector<NGramHead> all;
  for (std::size_t i = 0; i < orders.size(); ++i) {
    if (orders[i] < 1 || orders[i] > kLongestNGram) {
      check.fail("orders[", i, "] is ", orders[i], ", but must be from 1 to ", kLongestNGram);
    }
    // An order's heads share their multipliers: different primes already make them independent.
    NGramHead head{{}, rows - 1};
    for (std::int64_t k = 0; k < orders[i]; ++k) {
      head.multipliers.push_back(static_cast<std::int64_t>((mix64(mix64(seed, i), k) >> 1) | 1));
    }
    for (std::int64_t h = 0; h < heads; ++h) {
      head.modulus = prime_from(all.empty() ? rows : all.back().modulus + 1);
      all.push_back(head);
    }
  }
  return NGramHasher(std::move(all), options);
}

void NGramHasher::operator()(const Context& context, const ConstView& tokens, const View& out,
                             const std::optional<ConstView>& history) const {
  const Checks check("NGramHasher");
  const auto device = start_forward(context);
  const ConstView& earlier = history.value_or(tokens);
  for (const Argument& each : {Argument{"tokens", tokens}, Argument{"history", earlier}}) {
    if (each.view.size() > 0) check.dtype_in(each, kTokenTypes);
    check.extents(each);
    if (each.view.rank() == 0) check.fail(each.name, " has no dimension, but its last is time");
  }
  const Shape sequences = tokens.shape().slice(0, tokens.rank() - 1);
  check.shape({"history", earlier}, sequences.append(earlier.dim(earlier.rank() - 1)));
  check.output({"out", out}, DType::kInt64, tokens.shape().append(std::ssize(heads_)),
               {{"tokens", tokens}, {"history", earlier}});
  if (out.size() == 0) return;
  device->expect({.bytes = Operand::bytes_for(tokens, tokens.dtype()) +
                           (history ? Operand::bytes_for(earlier, earlier.dtype()) : 0) +
                           static_cast<double>(heads_.size() * sizeof(HashHead))});
  const Operand own(*device, tokens);
  std::optional<Operand> before;
  if (history) before.emplace(*device, earlier);
  const TokenHashing hashing{.tokens = tokens_in(own.view()),
                             .history = before ? tokens_in(before->view()) : Tokens{},
                             .pad = options_.pad,
                             .boundary = options_.boundary.value_or(0),
                             .has_boundary = options_.boundary.has_value(),
                             .sums = options_.combine == Combine::kSum,
                             .unused_bits = static_cast<int>(64 - options_.bits)};
  device->hash_ngrams(hashing, tokens.size(), hash_heads(heads_, options_.stacked),
                      out.as<std::int64_t>());
}

}  // namespace hotrow
