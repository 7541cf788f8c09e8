// The layout of a saved model: the names of its terms and of their arrays. Saved models depend on
// these, and nothing else spells them. docs/formats.md says what each array holds.
#pragma once

namespace hotrow::trainer::layout {

// A term is one part of an example's score. Its name starts with its kind.
inline constexpr auto kValues = "values/";    ///< Then a column
inline constexpr auto kBuckets = "buckets/";  ///< Then a resolution, a slash and a column
inline constexpr auto kCrosses = "crosses/";  ///< Then a number

// An array's name is one of these, and then a term's.
inline constexpr auto kKeys = "keys/";
inline constexpr auto kOwners = "owners/";
inline constexpr auto kCounts = "counts/";
inline constexpr auto kText = "text/";
inline constexpr auto kTextLengths = "text_lengths/";
inline constexpr auto kWeights = "weights/";
inline constexpr auto kFactors = "factors/";

// The optimiser's state: one of these, and then a term's name or that of its factors.
inline constexpr auto kMoments = "moments/";
inline constexpr auto kLags = "lags/";
inline constexpr auto kCounter = "counter/";
inline constexpr auto kPrevIter = "prev_iter/";

inline constexpr auto kCuts = "cuts/";      ///< Then a column, a slash and a resolution
inline constexpr auto kDeep = "deep/";      ///< Then the dense head's own name for the array
inline constexpr auto kReplay = "replay/";  ///< Then an array of the rows that are kept
inline constexpr auto kRowsSeen = "rows_seen";
inline constexpr auto kFactorSteps = "factor_steps";

}  // namespace hotrow::trainer::layout
