// Every step is in float32 and in PyTorch's order, so that the bytes are the same.
#include "backend/cuda/formats.cuh"

namespace hotrow::cuda {
namespace {

struct PackRows {
  const std::byte* table;
  DType dtype;
  std::int64_t element;
  std::int64_t width;
  int bits;
  std::uint8_t* out;
  std::int64_t out_width;

  __device__ void operator()(std::int64_t row, Team team) const {
    const auto value = [&](std::int64_t at) {
      return static_cast<float>(read_float(table + (((row * width) + at) * element), dtype));
    };
    const auto lesser = [](float a, float b) { return fminf(a, b); };
    const auto greater = [](float a, float b) { return fmaxf(a, b); };
    float lowest = width > 0 ? value(0) : 0;
    float highest = lowest;
    for (std::int64_t at = team.lane; at < width; at += team.size) {
      lowest = lesser(lowest, value(at));
      highest = greater(highest, value(at));
    }
    lowest = team.reduce(lowest, lesser);
    highest = team.reduce(highest, greater);

    std::uint8_t* codes = out + (row * out_width);
    if (bits == 8) {
      const float trailer[] = {(highest - lowest) / 255, lowest};
      const float inverse = 255 / (highest - lowest + 1e-8F);
      for (std::int64_t at = team.lane; at < width; at += team.size) {
        codes[at] = code_of(value(at), lowest, inverse, 255);
      }
      if (team.lane == 0) memcpy(codes + width, trailer, sizeof(trailer));
      return;
    }
    const float bias = widen(narrow<Float16>(lowest));
    const float step = widen(narrow<Float16>((highest - bias) / 15));
    const float scale = step == 0 ? 1 : step;
    for (std::int64_t at = team.lane; at < width / 2; at += team.size) {
      codes[at] = code_of(value(2 * at), bias, 1 / scale, 15) |
                  (code_of(value((2 * at) + 1), bias, 1 / scale, 15) << 4);
    }
    const Float16 trailer[] = {narrow<Float16>(scale), narrow<Float16>(bias)};
    if (team.lane == 0) memcpy(codes + (width / 2), trailer, sizeof(trailer));
  }
};

}  // namespace

void CudaBackend::quantize(const ConstView& table, int bits, const View& out) const {
  for_each_team(*this, table.dim(0), table.dim(1),
                PackRows{table.data(), table.dtype(), size_of(table.dtype()), table.dim(1), bits,
                         out.as<std::uint8_t>(), out.dim(1)});
}

}  // namespace hotrow::cuda
