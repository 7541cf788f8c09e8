#include "tables/mapped_rows.h"

#include <sys/mman.h>
#include <unistd.h>

#include <bit>

namespace hotrow {

std::int64_t page_bitmap_bytes(const ConstView& table) {
  return (table.size() * size_of(table.dtype()) / getpagesize() / 8) + 2;
}

void announce_rows(const BagCall& call, std::span<const View> announced) {
  const BagBatch batch(call.check, host_backend(), call.tables, call.features, call.bags,
                       call.options);
  const BagList& list = batch.list();
  const int page_bits = std::countr_zero(static_cast<unsigned>(getpagesize()));
  for (std::int64_t f = 0; f < std::ssize(call.features); ++f) {
    const ConstView& table = call.tables[call.features[f]].view;
    const View& bitmap = announced[call.features[f]];
    call.check.output({"the bitmap", bitmap}, DType::kUInt8, {page_bitmap_bytes(table)}, {});
    const std::int64_t row_bytes = table.dim(1) * size_of(table.dtype());
    if (!table.is_contiguous() || row_bytes == 0) continue;
    const auto lead =
        static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(table.data()) % getpagesize());
    for (auto i = list.offsets[f * list.batch]; i < list.offsets[(f + 1) * list.batch]; ++i) {
      const std::int64_t start = lead + (list.ids[i] * row_bytes);
      const std::int64_t first = start >> page_bits;
      const std::int64_t last = (start + row_bytes - 1) >> page_bits;
      bool is_new = false;
      for (std::int64_t page = first; page <= last; ++page) {
        std::uint8_t* bits = bitmap.as<std::uint8_t>() + (page / 8);
        const auto bit = static_cast<std::uint8_t>(1 << (page % 8));
        if ((__atomic_load_n(bits, __ATOMIC_RELAXED) & bit) != 0) continue;
        __atomic_fetch_or(bits, bit, __ATOMIC_RELAXED);
        is_new = true;
      }
      if (!is_new) continue;
      madvise(const_cast<std::byte*>(table.data()) + ((first << page_bits) - lead),
              (last - first + 1) << page_bits, MADV_WILLNEED);
    }
  }
}

}  // namespace hotrow
