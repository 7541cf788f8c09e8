#include "ops/ngram.h"

#include "support.h"

namespace hotrow::test {
namespace {

Values as_values(const Ids& ids) { return {ids.begin(), ids.end()}; }

// Mostly listed values, some of them nudged to either side of a half, and some of no vocabulary.
Values draw_features(Random& random, int64_t count, const Ids& listed, DType dtype) {
  constexpr std::array kNudges{0.0, 0.0, 0.0, 0.5, -0.5, 0.49, -0.49, 1.0};
  constexpr std::array kStrays{kNan,   kInfinity, -kInfinity, -0.0,   0x1p31, -0x1p31,
                               0x1p32, 0x1p63,    -0x1p63,    0x1p64, 1e30,   0.49999997};
  const bool is_float = std::ranges::find(kFloats, dtype) != kFloats.end();
  Values features(count);
  for (double& value : features) {
    value = static_cast<double>(listed[random.below(std::ssize(listed))]);
    value += is_float ? kNudges[random.below(kNudges.size())] : (random.below(8) == 0 ? 1 : 0);
    if (is_float && random.below(10) == 0) value = kStrays[random.below(kStrays.size())];
  }
  return rounded(features, dtype);
}

TEST(NGramHasher, FollowsItsFormula) {
  Random random;
  for (int turn = 0; turn < 12; ++turn) {
    const NGramHashOptions options{turn % 2 == 0 ? Combine::kXor : Combine::kSum,
                                   turn % 3 == 0 ? 32 : 64, 9, 2, turn % 4 != 0};
    const auto hasher = NGramHasher::from_seed({1, 4}, 9, int64_t{7} << (3 * turn), turn, options);
    const Ids all = random.ids(140, 12);
    const int64_t earlier = turn % 5;
    Values expected;
    for (int64_t t = earlier; t < std::ssize(all); ++t) {
      int64_t offset = 0;
      for (const auto& [multipliers, modulus] : hasher.heads()) {
        std::uint64_t hash = 0;
        bool is_cut = false;
        for (int64_t k = 0; k < std::ssize(multipliers); ++k) {
          is_cut = is_cut || k > t || (k > 0 && all[t - k] == 2);
          const auto product =
              static_cast<std::uint64_t>(multipliers[k]) * (is_cut ? 9 : all[t - k]);
          hash = options.combine == Combine::kSum ? hash + product : hash ^ product;
        }
        const auto value =
            options.bits == 32 ? static_cast<std::int32_t>(hash) : static_cast<int64_t>(hash);
        expected.push_back(static_cast<double>(offset + (((value % modulus) + modulus) % modulus)));
        offset += options.stacked ? modulus : 0;
      }
    }
    const Array history(DType::kUInt16, {earlier}, Values(all.begin(), all.begin() + earlier));
    const Array tokens(DType::kInt32, {140 - earlier}, Values(all.begin() + earlier, all.end()));
    const Array out(DType::kInt64, {140 - earlier, 18});
    hasher(here(), tokens, out, history);
    EXPECT_TRUE(close(out.values(), expected));
  }
}

void check_ngram(Random& random, DType dtype, int64_t rows, int64_t length, int64_t span) {
  const int64_t width = 1 + random.below(5);
  SCOPED_TRACE(describe(dtype, {rows, width}) + ", " + std::to_string(length) + " values in " +
               std::to_string(span));
  const Ids columns = random.ids(1 + random.below(3), width);
  std::vector<Ids> vocabularies;
  Ids listed;
  for (int64_t k = 0; k < std::ssize(columns); ++k) {
    Ids& vocabulary = vocabularies.emplace_back(random.ids(length + k, span));
    for (int64_t& value : vocabulary) listed.push_back(value -= span / 4);
  }
  const Values values = draw_features(random, rows * width, listed, dtype);
  const Array features(dtype, {rows, width}, values, random.below(2) * random.below(64));
  const Values expected = as_values(reference::ngram(values, width, columns, vocabularies));
  const NGramEncoder encoder(columns, vocabularies);
  at_each_thread_count([&] {
    const Array out(DType::kInt64, {rows}, random.aligned_offset(DType::kInt64));
    encoder(here(), features, out);
    EXPECT_TRUE(close(out.values(), expected));
  });
}

TEST(NGram, EncodesDenseAndScatteredVocabulariesOfEveryType) {
  Random random;
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64,
                            DType::kInt32, DType::kInt64}) {
    for (const int length : {1, 2, 7, 15, 16, 31, 32, 100, 1000}) {
      for (const int64_t span : {int64_t{length}, 1L << 11, 1L << 24, 1L << 31, 1L << 52}) {
        if (dtype == DType::kInt32 && span > 1L << 31) continue;
        check_ngram(random, dtype, random.below(300), length, span);
      }
    }
  }
}

TEST(NGram, EncodesLargeBatchesWithLargeVocabularies) {
  Random random;
  check_ngram(random, DType::kFloat32, 100'001, 50'000, 50'000);
  check_ngram(random, DType::kFloat32, 100'001, 50'000, 1L << 24);
  check_ngram(random, DType::kInt64, 100'001, 50'000, 1L << 52);
}

TEST(NGram, TakesIntegersExactly) {
  const NGramEncoder encoder({0}, {{5, kMost, kLeast, kMost - 1, -1}});
  const Ids features{kMost, kMost - 1, kMost - 2, kLeast, kLeast + 1, -1};
  Ids out(6);
  encoder(here(), {features.data(), {6, 1}}, out);
  EXPECT_EQ(out, (Ids{1, 3, 0, 2, 0, 4}));
  encoder(here(), {features.data(), DType::kUInt64, {6, 1}}, out);
  EXPECT_EQ(out, (Ids{1, 3, 0, 0, 0, 0}));
}

TEST(NGram, TakesColumnsOfPositions) {
  constexpr int64_t kLarge = int64_t{1} << 40;
  const NGramEncoder encoder = encoder_of_positions({1, 0}, {3, kLarge});
  const Ids features{kLarge - 1, 2, kLarge, 1, 4, 3, -1, -1};
  Ids out(4);
  encoder(here(), {features.data(), {4, 2}}, out);
  EXPECT_EQ(out, (Ids{(3 * kLarge) - 1, 1, 12, 0}));
  EXPECT_THROW(encoder_of_positions({0}, {0}), ValueError);
  EXPECT_THROW(encoder_of_positions({0, 1}, {kLarge, kLarge}), ValueError);
}

TEST(NGram, TakesCaffe2sArguments) {
  const NGramEncoder encoder = NGramEncoder::from_flat({1, 0}, {2, 3}, {7, 8, 4, 5, 6});
  const std::vector<float> features{6, 8, 5, 7};
  Ids out(2);
  encoder(here(), {features.data(), {2, 2}}, out);
  EXPECT_EQ(out, (Ids{5, 2}));
  EXPECT_EQ(encoder.size(), 6);
  EXPECT_THROW(NGramEncoder::from_flat({0, 1}, {3, -1}, {1, 2}), ValueError);
  EXPECT_THROW(NGramEncoder::from_flat({0, 1, 2}, {kMost, kMost, 4}, {1, 2}), ValueError);
}

}  // namespace
}  // namespace hotrow::test
