#include "call_device.h"

#include <atomic>

#include "dlpack.h"

namespace hotrow::bindings {
namespace {

std::atomic<bool> is_strict{false};

std::string device_name(int gpu) { return gpu == kHost ? "cpu" : "cuda:" + std::to_string(gpu); }

void* address(nb::handle number) {
  return reinterpret_cast<void*>(nb::cast<std::uintptr_t>(number));  // NOLINT(*-no-int-to-ptr)
}

nb::object library_of(Name name, nb::handle array, int gpu) {
  // Kept for good: a static object would be released after Python has ended.
  static const nb::handle kFind =
      nb::object(nb::module_::import_("hotrow._gpu_arrays").attr("library_of")).release();
  nb::object library = kFind(array.type(), gpu);
  if (!library.is_none()) return library;
  throw TypeError(name.str() + " is on a GPU, so must be a torch tensor or a CuPy array");
}

}  // namespace

void set_strict(bool strict) { is_strict = strict; }

Array CallDevice::input(const char* argument, nb::handle source) {
  return admit(argument, source, Array::readable({op_, argument}, source));
}

Array CallDevice::ids(const char* argument, nb::handle source) {
  return admit(argument, source, Array::readable_ids({op_, argument}, source));
}

Array CallDevice::output(const char* argument, nb::handle source) {
  return admit(argument, source, Array::writable({op_, argument}, source));
}

std::optional<Array> CallDevice::optional_input(const char* argument, nb::handle source) {
  if (source.is_none()) return std::nullopt;
  return input(argument, source);
}

Array CallDevice::admit(const char* argument, nb::handle given, Array array) {
  const Name name{op_, argument};
  const int gpu = array.borrowed_.gpu;
  if (first_ == nullptr) {
    first_ = argument;
    gpu_ = gpu;
    if (gpu == kHost) return array;
    library_ = library_of(name, given, gpu);
    first_type_ = nb::borrow(given.type());
    const std::optional<void*> known = current_stream_of(given, gpu);
    void* stream = known ? *known : address(library_.attr("stream")());
    context_ = {Device::kCuda, gpu, stream, this, is_strict};
    return array;
  }
  if (is_gpu() && !array.source().is(given) && array.view().dtype() <= DType::kFloat64) {
    const auto dtype = name_of(array.view().dtype());
    return Array::readable(
        name, library_.attr("upload")(array.source(), nb::str(dtype.data(), dtype.size())));
  }
  if (gpu != gpu_) {
    throw ValueError(name.str() + " is on " + device_name(gpu) + ", but " + first_ + " is on " +
                     device_name(gpu_) + ": a call's arrays must be on one device");
  }
  // Another library may still be writing its array, on a stream of its own.
  if (is_gpu() && !given.type().is(first_type_) && !library_of(name, given, gpu).is(library_)) {
    throw TypeError(name.str() + " and " + first_ +
                    " are of two libraries, but on a GPU must be of one");
  }
  return array;
}

Array CallDevice::empty(const Array& like, DType dtype, const Shape& shape) {
  static const nb::handle kDtype = interned("dtype");
  static const nb::handle kAllocator = interned("allocator");
  nb::list extents;
  for (const std::int64_t extent : shape) extents.append(extent);
  const nb::object type = dtype == like.view().dtype()
                              ? nb::object(like.source().attr(kDtype))
                              : nb::str(name_of(dtype).data(), name_of(dtype).size());
  return Array::readable({op_, "the result"}, library_.attr(kAllocator)(type)(*extents));
}

void* CallDevice::allocate(std::int64_t bytes) {
  const HeldGil held;
  static const nb::handle kScratch = interned("scratch");
  return address(scratch_.emplace_back(library_.attr(kScratch)(bytes))[0]);
}

}  // namespace hotrow::bindings
