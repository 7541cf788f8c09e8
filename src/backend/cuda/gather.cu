// A bad id gives zeros. Null ids stand for 0, 1, 2, ...
#include "backend/cuda/formats.cuh"
#include "backend/cuda/report.cuh"

namespace hotrow::cuda {
namespace {

/// For rows without gaps. A team copies a few rows, so as to have their loads on the way together.
template <class Piece>
struct GatherRows {
  static constexpr int kRows = 4;
  const std::byte* x;
  std::int64_t slab_stride;
  std::int64_t row_stride;
  std::int64_t height;
  const std::int64_t* ids;
  std::int64_t count;
  std::int64_t out_rows;
  std::int64_t pieces;
  Piece* out;
  Reporter reporter;

  __device__ void operator()(std::int64_t item, Team team) const {
    const Piece* from[kRows];
    bool has_bad_id = false;
#pragma unroll
    for (int k = 0; k < kRows; ++k) {
      const std::int64_t row = (item * kRows) + k;
      const std::int64_t slab = out_rows == count ? 0 : row / count;
      std::int64_t id = row < out_rows ? row - (slab * count) : kNoId;
      if (ids != nullptr && row < out_rows) id = ids[id];
      has_bad_id |= row < count && !is_below(id, height);
      from[k] = is_below(id, height)
                    ? reinterpret_cast<const Piece*>(x + (slab * slab_stride) + (id * row_stride))
                    : nullptr;
    }
    for (std::int64_t at = team.lane; at < pieces; at += team.size) {
      Piece values[kRows];
#pragma unroll
      for (int k = 0; k < kRows; ++k) values[k] = from[k] != nullptr ? from[k][at] : Piece{};
#pragma unroll
      for (int k = 0; k < kRows; ++k) {
        const std::int64_t row = (item * kRows) + k;
        if (row < out_rows) out[(row * pieces) + at] = values[k];
      }
    }
    if (has_bad_id && team.lane == 0) {
      const std::int64_t first = item * kRows;
      report_ids(reporter, ids, first, first + kRows < count ? first + kRows : count, height);
    }
  }
};

/// For any strides. The pieces of an element count as one more dimension.
template <class Piece>
struct GatherPieces {
  const std::byte* x;
  std::int64_t height;
  const std::int64_t* ids;
  Piece* out;
  Reporter reporter;
  int dim;
  int rank;
  std::int64_t extents[Shape::kMaxRank + 1];  ///< Of the output
  std::int64_t strides[Shape::kMaxRank + 1];  ///< Of `x`

  __device__ void operator()(std::int64_t at) const {
    std::int64_t offset = 0;
    std::int64_t rest = at;
    for (int d = rank - 1; d >= 0; --d) {
      std::int64_t index = rest % extents[d];
      rest /= extents[d];
      if (d == dim && ids != nullptr) {
        if (!is_below(ids[index], height)) {
          out[at] = {};
          return report_ids(reporter, ids, index, index + 1, height);
        }
        index = ids[index];
      }
      offset += index * strides[d];
    }
    out[at] = *reinterpret_cast<const Piece*>(x + offset);
  }
};

/// Calls `body(Piece{})` with the widest piece whose size divides `bits`.
template <class Body>
void visit_piece(std::uintptr_t bits, const Body& body) {
  if (bits % 16 == 0) return body(Pack<std::uint32_t, 4>{});
  if (bits % 8 == 0) return body(std::uint64_t{});
  if (bits % 4 == 0) return body(std::uint32_t{});
  if (bits % 2 == 0) return body(std::uint16_t{});
  body(std::uint8_t{});
}

void gather_slices(const CudaBackend& device, const ConstView& x, int dim, const std::int64_t* ids,
                   std::int64_t count, const View& out) {
  if (out.size() == 0) return;
  const Reporter reporter = device.checks().adopt_ids(ids, x.dim(dim));
  const std::int64_t element = size_of(x.dtype());
  auto bits =
      reinterpret_cast<std::uintptr_t>(x.data()) | reinterpret_cast<std::uintptr_t>(out.data());

  if (x.is_contiguous(dim <= 1 ? dim + 1 : 0)) {
    const std::int64_t row_bytes = x.shape().slice(dim + 1, x.rank()).size() * element;
    const std::int64_t rows = x.shape().slice(0, dim).size() * count;
    const std::int64_t row_stride = dim <= 1 ? x.strides()[dim] : row_bytes;
    const std::int64_t slab_stride =
        dim == 1 ? x.strides()[0] : (dim == 0 ? 0 : x.dim(dim) * row_bytes);
    visit_piece(bits | row_bytes | row_stride | slab_stride, [&](auto piece) {
      using Body = GatherRows<decltype(piece)>;
      const auto pieces = static_cast<std::int64_t>(row_bytes / sizeof(piece));
      for_each_team(device, divide_up(rows, Body::kRows), pieces,
                    Body{x.data(), slab_stride, row_stride, x.dim(dim), ids, count, rows, pieces,
                         out.as<decltype(piece)>(), reporter});
    });
    return;
  }

  for (const std::int64_t stride : x.strides()) bits |= stride;
  visit_piece(bits | element, [&](auto piece) {
    using Piece = decltype(piece);
    GatherPieces<Piece> body{x.data(),     x.dim(dim), ids, out.as<Piece>(), reporter, dim,
                             x.rank() + 1, {},         {}};
    std::ranges::copy(x.shape(), body.extents);
    std::ranges::copy(x.strides(), body.strides);
    body.extents[dim] = count;
    body.extents[x.rank()] = element / sizeof(Piece);
    body.strides[x.rank()] = sizeof(Piece);
    for_each(device, out.size() * body.extents[x.rank()], body);
  });
}

}  // namespace

void CudaBackend::gather(const ConstView& x, int dim, Ids ids, const View& out) const {
  gather_slices(*this, x, dim, ids.data(), std::ssize(ids), out);
}

void CudaBackend::copy(const ConstView& from, const View& to) const {
  const ConstView rows = from.rank() > 0 ? from : ConstView(from.data(), from.dtype(), {1});
  gather_slices(*this, rows, 0, nullptr, rows.dim(0), {to.data(), to.dtype(), rows.shape()});
}

}  // namespace hotrow::cuda
