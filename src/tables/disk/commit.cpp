#include "tables/disk/commit.h"

#include <bit>
#include <cstring>

namespace hotrow::disk {
namespace {

static_assert(std::endian::native == std::endian::little, "the files are little-endian");

constexpr std::string_view kSignature = "hotrowDT";
constexpr std::uint64_t kFormatVersion = 1;
constexpr std::int64_t kMostCommitBytes = 32 << 20;
constexpr std::array kStoredTypes{DType::kFloat32, DType::kFloat64, DType::kFloat16,
                                  DType::kBFloat16};
constexpr std::array kStoredModes{Pooling::kSum, Pooling::kMean, Pooling::kMax};

/// Writes fields, or with `input` reads them, so that their order is stated once.
class Codec {
 public:
  Codec() = default;
  Codec(ConstBytes input, const Path& path) : input_(input), path_(&path) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (field(fields), ...);
  }

  std::vector<std::byte> take_output() { return std::move(output_); }

 private:
  void raw(void* data, std::size_t size) {
    auto* bytes = static_cast<std::byte*>(data);
    if (path_ == nullptr) {
      output_.insert(output_.end(), bytes, bytes + size);
      return;
    }
    if (size > input_.size()) damaged(*path_, "it ends within a field");
    std::copy_n(input_.data(), size, bytes);
    input_ = input_.subspan(size);
  }

  /// A number that is at most `most`.
  std::uint64_t count(std::uint64_t value, std::uint64_t most) {
    field(value);
    if (path_ != nullptr && value > most) damaged(*path_, "a count is ", value, ", past ", most);
    return value;
  }

  template <class Number>
    requires std::is_arithmetic_v<Number> && (sizeof(Number) == 8)
  void field(Number& number) {
    raw(&number, sizeof(number));
  }

  template <class Choice, std::size_t kCount>
  void one_of(Choice& choice, const std::array<Choice, kCount>& choices) {
    choice = choices.at(count(std::ranges::find(choices, choice) - choices.begin(), kCount - 1));
  }

  void field(DType& dtype) { one_of(dtype, kStoredTypes); }
  void field(Pooling& mode) { one_of(mode, kStoredModes); }

  void field(std::string& text) {
    text.resize(count(text.size(), input_.size()));
    raw(text.data(), text.size());
  }

  void field(Path& path) {
    std::string text = path.string();
    field(text);
    path = text;
  }

  template <class T>
  void field(std::optional<T>& value) {
    if (count(value ? 1 : 0, 1) == 1) field(value ? *value : value.emplace());
  }

  template <class T>
  void field(std::vector<T>& values) {
    const std::size_t size = count(values.size(), input_.size() / 8);
    for (std::size_t i = 0; i < size; ++i)
      field(i < values.size() ? values[i] : values.emplace_back());
  }

  void field(std::pair<std::string, double>& own) { (*this)(own.first, own.second); }
  void field(TableSize& size) { (*this)(size.rows, size.width); }
  void field(CowClip& clip) { (*this)(clip.ratio, clip.floor); }

  void field(Optimizer& given) {
    std::vector<std::pair<std::string, double>> own(given.own.begin(), given.own.end());
    (*this)(given.rule, given.lr, given.eps, given.weight_decay, given.beta1, given.beta2,
            given.initial_accumulator_value, given.halflife, given.cowclip, own);
    given.own = {own.begin(), own.end()};
  }

  void field(TablesOptions& given) {
    (*this)(given.optimizer, given.dtype, given.mode, given.seed, given.features, given.init_scale);
  }

  void field(StoredPart& stored) {
    auto& [part, from_folder, status, digest] = stored;
    (*this)(part.table, part.path, part.offset, part.rows, part.dtype, from_folder, status.bytes,
            status.seconds, status.nanoseconds, digest);
  }

  void field(LogState& log) {
    (*this)(log.segments, log.head, log.head_count, log.serial, log.rows, log.digest);
  }

  void field(Commit& all) { (*this)(all.sizes, all.options, all.base, all.step, all.logs); }

  ConstBytes input_;
  const Path* path_ = nullptr;
  std::vector<std::byte> output_;
};

}  // namespace

std::vector<std::byte> encode(Commit commit) {
  std::uint64_t signature = 0;
  std::memcpy(&signature, kSignature.data(), sizeof(signature));
  std::uint64_t version = kFormatVersion;
  Codec codec;
  codec(signature, version, commit);
  std::vector<std::byte> bytes = codec.take_output();
  const auto sum = std::bit_cast<std::array<std::byte, 8>>(xxh64(bytes.data(), bytes.size()));
  bytes.insert(bytes.end(), sum.begin(), sum.end());
  if (std::ssize(bytes) > kMostCommitBytes) {
    Checks("DiskTables")
        .fail("the settings take ", bytes.size(), " bytes, but the limit is 32 MiB");
  }
  return bytes;
}

Commit decode(ConstBytes bytes, const Path& path) {
  if (bytes.size() < 24 || std::memcmp(bytes.data(), kSignature.data(), kSignature.size()) != 0) {
    damaged(path, "it does not start as a commit does");
  }
  const std::uint64_t sum = xxh64(bytes.data(), bytes.size() - 8);
  if (std::memcmp(&sum, bytes.last(8).data(), sizeof(sum)) != 0) {
    damaged(path, "it does not match its checksum");
  }
  Codec codec(bytes.subspan(8, bytes.size() - 16), path);
  std::uint64_t version = 0;
  codec(version);
  if (version != kFormatVersion) {
    Checks("DiskTables")
        .fail(path.string(), " has format ", version, ", but this hotrow reads format ",
              kFormatVersion, "; upgrade hotrow");
  }
  Commit commit;
  codec(commit);
  return commit;
}

Commit read_commit(const Path& folder) {
  if (!std::filesystem::exists(folder / kCommitFile)) {
    Checks("DiskTables")
        .fail(folder.string(), " holds no tables: there is no ", kCommitFile, " in it");
  }
  const File file(folder / kCommitFile, File::Mode::kRead);
  std::vector<std::byte> bytes(std::min(file.status().bytes, kMostCommitBytes));
  file.read(0, bytes);
  return decode(bytes, file.path());
}

}  // namespace hotrow::disk
