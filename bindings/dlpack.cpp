#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <array>
#include <bit>

#include "numpy.h"

namespace hotrow::bindings {
namespace {

using Code = nb::dlpack::dtype_code;

/// DLPack's `DLManagedTensorVersioned`. The older `DLManagedTensor` starts with its tensor.
struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

constexpr std::uint64_t kReadOnlyOrCopied = 1 | 2;

/// In the order of `DType`, up to the types that are only bytes.
constexpr std::array kCodes{Code::Bool,   Code::Int,   Code::Int,   Code::Int,     Code::Int,
                            Code::UInt,   Code::UInt,  Code::UInt,  Code::UInt,    Code::Float,
                            Code::Bfloat, Code::Float, Code::Float, Code::Complex, Code::Complex};

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes.at(static_cast<std::size_t>(dtype))),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(Name name, nb::dlpack::dtype dtype) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == dtype) return static_cast<DType>(i);
  }
  const unsigned bits = dtype.bits * dtype.lanes;
  if (bits < 8 || bits > 128 || !std::has_single_bit(bits)) {
    throw TypeError(name.str() + " has elements of " + std::to_string(bits) +
                    " bits, but they must be of 1, 2, 4, 8 or 16 bytes");
  }
  return static_cast<DType>(static_cast<int>(DType::kBytes1) + std::countr_zero(bits / 8));
}

nb::object export_capsule(Name name, nb::handle source) {
  if (PyCapsule_CheckExact(source.ptr())) return nb::borrow(source);
  try {
    try {
      return source.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 1));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      return source.attr("__dlpack__")();  // From before DLPack 1.0
    }
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw ValueError(name.str() +
                     " cannot be shared through DLPack: " + nb::str(error.value()).c_str());
  }
}

/// The capsule is never marked as used, so it frees its tensor itself when it goes.
std::pair<const nb::dlpack::dltensor*, std::uint64_t> tensor_and_flags(Name name,
                                                                       nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    return {static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor")), 0};
  }
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* versioned =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (versioned->major == 1) return {&versioned->tensor, versioned->flags};
  }
  throw TypeError(name.str() + " gave no unused DLPack tensor of version 0 or 1");
}

nb::object find_from_dlpack(nb::handle like) {
  if (nb::hasattr(like, "__array_namespace__")) {
    return nb::getattr(like.attr("__array_namespace__")(), "from_dlpack", nb::none());
  }
  // The base classes too: a subclass of torch.Tensor may be defined anywhere.
  const auto modules = nb::borrow<nb::dict>(PyImport_GetModuleDict());
  for (const nb::handle type : like.type().attr("__mro__")) {
    const nb::object package = type.attr("__module__").attr("partition")(".")[0];
    if (!modules.contains(package)) continue;
    nb::object function = nb::getattr(modules[package], "from_dlpack", nb::none());
    if (!function.is_none()) return function;
  }
  return nb::none();
}

}  // namespace

Borrowed borrow_dlpack(Name name, nb::handle source) {
  nb::object capsule = export_capsule(name, source);
  const auto [tensor, flags] = tensor_and_flags(name, capsule);
  const int device = tensor->device.device_type;
  if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    throw ValueError(name.str() + " is on DLPack device type " + std::to_string(device) +
                     ", but this build of hotrow takes arrays on the CPU only");
  }
  const DType dtype = from_dlpack(name, tensor->dtype);
  const Shape shape(std::span(tensor->shape, static_cast<std::size_t>(tensor->ndim)));
  Shape strides = contiguous_strides(shape, size_of(dtype));
  for (int d = 0; tensor->strides != nullptr && d < shape.rank(); ++d) {
    strides[d] = tensor->strides[d] * size_of(dtype);
  }
  return {View(static_cast<std::byte*>(tensor->data) + tensor->byte_offset, dtype, shape, strides),
          std::move(capsule), (flags & kReadOnlyOrCopied) != 0};
}

nb::object wrap_dlpack(const View& view, nb::handle owner, const Array& like) {
  const nb::object from_dlpack = find_from_dlpack(like.source());
  const bool known = view.dtype() < DType::kBytes1;
  if (from_dlpack.is_none() && known) return wrap_numpy(view, owner);

  const Name name{"hotrow", "the input"};
  const nb::dlpack::dtype dtype =
      known ? to_dlpack(view.dtype())
            : tensor_and_flags(name, export_capsule(name, like.source())).first->dtype;
  const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
  nb::object exported = nb::ndarray<nb::array_api>(view.data(), shape.size(), shape.data(), owner,
                                                   nullptr, dtype, nb::device::cpu::value)
                            .cast();
  return from_dlpack.is_none() ? exported : from_dlpack(exported);
}

}  // namespace hotrow::bindings
