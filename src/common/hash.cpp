#include "common/hash.h"

#include <array>
#include <bit>
#include <cstring>

namespace hotrow {
namespace {

static_assert(std::endian::native == std::endian::little, "hotrow needs a little-endian machine");

constexpr std::uint64_t kPrime1 = 0x9E3779B185EBCA87ULL;
constexpr std::uint64_t kPrime2 = 0xC2B2AE3D27D4EB4FULL;
constexpr std::uint64_t kPrime3 = 0x165667B19E3779F9ULL;
constexpr std::uint64_t kPrime4 = 0x85EBCA77C2B2AE63ULL;
constexpr std::uint64_t kPrime5 = 0x27D4EB2F165667C5ULL;

template <class Word>
std::uint64_t take(const unsigned char*& bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof(word));
  bytes += sizeof(word);
  return word;
}

std::uint64_t absorb(std::uint64_t lane, std::uint64_t word) {
  return std::rotl(lane + (word * kPrime2), 31) * kPrime1;
}

std::uint64_t hash_stripes(const unsigned char*& bytes, std::size_t stripes, std::uint64_t seed) {
  std::array lanes{seed + kPrime1 + kPrime2, seed + kPrime2, seed, seed - kPrime1};
  for (std::size_t i = 0; i < stripes; ++i) {
    for (auto& lane : lanes) lane = absorb(lane, take<std::uint64_t>(bytes));
  }
  std::uint64_t hash = std::rotl(lanes[0], 1) + std::rotl(lanes[1], 7) + std::rotl(lanes[2], 12) +
                       std::rotl(lanes[3], 18);
  for (const auto lane : lanes) hash = ((hash ^ absorb(0, lane)) * kPrime1) + kPrime4;
  return hash;
}

}  // namespace

std::uint64_t xxh64(const void* data, std::size_t size, std::uint64_t seed) {
  const auto* bytes = static_cast<const unsigned char*>(data);
  std::uint64_t hash = (size >= 32 ? hash_stripes(bytes, size / 32, seed) : seed + kPrime5) + size;
  for (std::size_t i = 0; i < size % 32 / 8; ++i) {
    hash = (std::rotl(hash ^ absorb(0, take<std::uint64_t>(bytes)), 27) * kPrime1) + kPrime4;
  }
  if (size % 8 >= 4) {
    hash = (std::rotl(hash ^ (take<std::uint32_t>(bytes) * kPrime1), 23) * kPrime2) + kPrime3;
  }
  for (std::size_t i = 0; i < size % 4; ++i) {
    hash = std::rotl(hash ^ (take<std::uint8_t>(bytes) * kPrime5), 11) * kPrime1;
  }
  hash = (hash ^ (hash >> 33)) * kPrime2;
  hash = (hash ^ (hash >> 29)) * kPrime3;
  return hash ^ (hash >> 32);
}

}  // namespace hotrow
