#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {
namespace {

struct Cell {
  std::int64_t value;
  bool known = true;  ///< False where no int64 holds the value
};

__device__ Cell read_cell(const std::byte* from, DType dtype) {
  switch (dtype) {
    case DType::kInt8:
      return {read<std::int8_t>(from)};
    case DType::kInt16:
      return {read<std::int16_t>(from)};
    case DType::kInt32:
      return {read<std::int32_t>(from)};
    case DType::kInt64:
      return {read<std::int64_t>(from)};
    case DType::kUInt8:
      return {read<std::uint8_t>(from)};
    case DType::kUInt16:
      return {read<std::uint16_t>(from)};
    case DType::kUInt32:
      return {read<std::uint32_t>(from)};
    case DType::kUInt64:
      return {read<std::int64_t>(from), read<std::int64_t>(from) >= 0};
    default:
      const double rounded = round(read_float(from, dtype));
      const bool fits = rounded >= -0x1p63 && rounded < 0x1p63;
      return {fits ? static_cast<std::int64_t>(rounded) : 0, fits};
  }
}

__device__ std::int64_t position_of(const Positions& positions, std::int64_t value) {
  if (positions.direct != nullptr) return positions.find_direct(value);
  if (positions.slots == nullptr) return positions.find_itself(value);
  return positions.find_hashed(value, positions.slot_of(value, 0), positions.slot_of(value, 1));
}

struct EncodeNGrams {
  const std::byte* features;
  DType dtype;
  std::int64_t stride;
  List<NGramDigit> digits;
  std::int64_t* out;

  __device__ void operator()(std::int64_t row) const {
    std::int64_t id = 0;
    for (std::int64_t k = 0; k < digits.size; ++k) {
      const NGramDigit& digit = digits[k];
      const Cell cell = read_cell(features + (row * stride) + digit.offset, dtype);
      if (cell.known) id += position_of(digit.positions, cell.value) * digit.weight;
    }
    out[row] = id;
  }
};

/// A thread for each id, so that neighbours write neighbouring ones.
struct HashNGrams {
  TokenHashing hashing;
  const HashHead* heads;
  std::int64_t head_count;
  std::int64_t* out;

  __device__ void operator()(std::int64_t at) const {
    const HashHead& head = heads[at % head_count];
    const std::int64_t sequence = at / head_count / hashing.tokens.length;
    const std::int64_t time = at / head_count % hashing.tokens.length;
    std::uint64_t hash = head.multipliers[0] * hashing.tokens.at(sequence, time);
    bool is_cut = false;
    for (int k = 1; k < head.order; ++k) {
      const std::int64_t token = is_cut ? 0 : hashing.token(sequence, time - k, is_cut);
      const std::uint64_t product = head.multipliers[k] * (is_cut ? hashing.pad : token);
      hash = hashing.sums ? hash + product : hash ^ product;
    }
    out[at] = head.id_of(hashing.wrapped(hash));
  }
};

}  // namespace

void CudaBackend::encode_ngrams(const ConstView& features, std::span<const NGramDigit> digits,
                                std::int64_t* out) const {
  for_each(
      *this, features.dim(0),
      EncodeNGrams{features.data(), features.dtype(), features.strides()[0], {*this, digits}, out});
}

void CudaBackend::hash_ngrams(const TokenHashing& hashing, std::int64_t count,
                              std::span<const HashHead> heads, std::int64_t* out) const {
  for_each(*this, count * std::ssize(heads),
           HashNGrams{hashing, upload(heads), std::ssize(heads), out});
}

}  // namespace hotrow::cuda
