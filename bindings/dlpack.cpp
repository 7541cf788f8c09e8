#include "dlpack.h"

#include <nanobind/ndarray.h>

#include <array>
#include <bit>
#include <utility>

#include "numpy.h"

namespace hotrow::bindings {
namespace {

using Code = nb::dlpack::dtype_code;
using Tensor = nb::dlpack::dltensor;

/// DLPack's `DLManagedTensor`, from before its version 1.0.
struct LegacyTensor {
  Tensor tensor;
  void* manager;
  void (*deleter)(LegacyTensor*);
};

/// DLPack's `DLManagedTensorVersioned`. Under another major version, only the deleter may be used.
struct VersionedTensor {
  std::uint32_t major = 1;
  std::uint32_t minor = 1;
  void* manager = nullptr;
  void (*deleter)(VersionedTensor*) = nullptr;
  std::uint64_t flags = 0;
  Tensor tensor;
};

constexpr std::uint64_t kReadOnly = 1;
constexpr std::uint64_t kCopied = 2;
constexpr std::uint64_t kPaddedToBytes = 4;

/// DLPack's `DLPackExchangeAPI`: a library's C functions, ten times as quick as its `__dlpack__`.
struct Exchange {
  std::uint32_t major;
  std::uint32_t minor;
  void* older;
  void* allocate;
  int (*export_tensor)(void* object, VersionedTensor** out);
  int (*import_tensor)(VersionedTensor* tensor, void** object);
  int (*view_tensor)(void* object, Tensor* out);  ///< May be null. The object keeps what it gives
  int (*current_stream)(int device_type, std::int32_t index, void** stream);
};

const Exchange* exchange_of(nb::handle source) {
  static const nb::handle kName = interned("__dlpack_c_exchange_api__");
  const nb::object capsule = nb::getattr(source.type(), kName, nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0) return nullptr;
  const auto* exchange =
      static_cast<Exchange*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  return exchange->major == 1 ? exchange : nullptr;
}

/// In the order of `DType`, up to the types that are only bytes.
constexpr std::array kCodes{Code::Bool,   Code::Int,   Code::Int,   Code::Int,     Code::Int,
                            Code::UInt,   Code::UInt,  Code::UInt,  Code::UInt,    Code::Float,
                            Code::Bfloat, Code::Float, Code::Float, Code::Complex, Code::Complex};

nb::dlpack::dtype to_dlpack(DType dtype) {
  return {static_cast<std::uint8_t>(kCodes.at(static_cast<std::size_t>(dtype))),
          static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
}

DType from_dlpack(Name name, nb::dlpack::dtype dtype, bool padded) {
  for (std::size_t i = 0; i < kCodes.size(); ++i) {
    if (static_cast<Code>(dtype.code) != kCodes.at(i)) continue;
    if (to_dlpack(static_cast<DType>(i)) == dtype) return static_cast<DType>(i);
  }
  // Padding, which a result would lack, gives each lane of under 8 bits a byte of its own.
  const unsigned bits = padded && dtype.bits < 8 ? dtype.bits : dtype.bits * dtype.lanes;
  if (bits < 8 || bits > 128 || !std::has_single_bit(bits)) {
    throw TypeError(name.str() + " has elements of " + std::to_string(bits) +
                    " bits, but they must be of 1, 2, 4, 8 or 16 bytes");
  }
  return static_cast<DType>(static_cast<int>(DType::kBytes1) + std::countr_zero(bits / 8));
}

bool is_gpu(int device) {
  return device == nb::device::cuda::value || device == nb::device::cuda_managed::value;
}

bool is_host(int device) {
  return device == nb::device::cpu::value || device == nb::device::cuda_host::value ||
         device == nb::device::rocm_host::value;
}

/// Calls the tensor's deleter when it goes.
template <class Managed>
nb::object own(Managed* managed) {
  return nb::capsule(managed, [](void* owned) noexcept {
    const nb::error_scope kept;  // The deleter may run Python code while an error is being raised.
    auto* tensor = static_cast<Managed*>(owned);
    if (tensor->deleter != nullptr) tensor->deleter(tensor);
  });
}

/// Null unless the capsule has this name. Its new one, which must be static, says that it is ours.
template <class Managed>
Managed* take(nb::handle capsule, const char* name, const char* used_name) {
  if (PyCapsule_IsValid(capsule.ptr(), name) == 0) return nullptr;
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule.ptr(), name));
  PyCapsule_SetName(capsule.ptr(), used_name);
  return managed;
}

thread_local bool is_in_layer_call = false;

struct Exported {
  Tensor tensor;
  std::uint64_t flags;
  nb::object owner;
};

/// Leaves to `__dlpack__` the tensors that it may refuse: those that autograd tracks, those with a
/// pending conjugation, and any that fail here.
std::optional<Exported> export_quickly(nb::handle source) {
  static const nb::handle kTracked = interned("requires_grad");
  const Exchange* exchange = exchange_of(source);
  if (exchange == nullptr) return std::nullopt;
  if (is_in_layer_call && exchange->view_tensor != nullptr) {
    Exported viewed{{}, 0, {}};
    if (exchange->view_tensor(source.ptr(), &viewed.tensor) != 0) {
      take_error();
    } else if (static_cast<Code>(viewed.tensor.dtype.code) != Code::Complex) {
      return viewed;
    }
  }
  if (nb::getattr(source, kTracked, nb::none()).is(Py_True)) return std::nullopt;
  VersionedTensor* managed = nullptr;
  if (exchange->export_tensor(source.ptr(), &managed) != 0) {
    take_error();
    return std::nullopt;
  }
  nb::object owner = own(managed);
  if (managed->major != 1 || static_cast<Code>(managed->tensor.dtype.code) == Code::Complex) {
    return std::nullopt;
  }
  return Exported{managed->tensor, managed->flags, std::move(owner)};
}

/// The work will be queued on the library's own current stream, so it need wait for nothing: -1.
nb::object stream_for(nb::handle source) {
  const nb::object where = nb::getattr(source, "__dlpack_device__", nb::none());
  if (where.is_none()) return nb::none();
  int device = 0;
  nb::try_cast(nb::int_(where()[0]), device);
  return is_gpu(device) ? nb::object(nb::int_(-1)) : nb::none();
}

nb::object export_capsule(Name name, nb::handle source) {
  try {
    const nb::object stream = stream_for(source);
    try {
      return source.attr("__dlpack__")(nb::arg("stream") = stream,
                                       nb::arg("max_version") = nb::make_tuple(1, 1));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      // From before DLPack 1.0
      return stream.is_none() ? source.attr("__dlpack__")()
                              : source.attr("__dlpack__")(nb::arg("stream") = stream);
    }
  } catch (nb::python_error& error) {
    error.restore();
    throw ValueError(name.str() + " cannot be shared through DLPack: " + take_error());
  }
}

Exported export_tensor(Name name, nb::handle source) {
  if (auto exported = export_quickly(source)) return std::move(*exported);
  const bool detaches = is_in_layer_call && nb::hasattr(source, "detach");
  const nb::object capsule =
      export_capsule(name, detaches ? source.attr("detach")() : nb::borrow(source));
  if (auto* legacy = take<LegacyTensor>(capsule, "dltensor", "used_dltensor")) {
    return {legacy->tensor, 0, own(legacy)};
  }
  if (auto* managed =
          take<VersionedTensor>(capsule, "dltensor_versioned", "used_dltensor_versioned")) {
    nb::object owner = own(managed);
    if (managed->major == 1) return {managed->tensor, managed->flags, std::move(owner)};
  }
  throw TypeError(name.str() + " gave no unused DLPack tensor of version 0 or 1");
}

/// As `z.conj().imag` is. DLPack has no such flag, so torch exports those with the wrong sign.
bool is_negated(nb::handle source) {
  static const nb::handle kName = interned("is_neg");
  const nb::object method = nb::getattr(source, kName, nb::none());
  return !method.is_none() && method().is(Py_True);
}

/// Only complex numbers and their parts are ever negated lazily.
bool may_be_negated(nb::dlpack::dtype dtype) {
  const auto code = static_cast<Code>(dtype.code);
  return code == Code::Float || code == Code::Complex;
}

View view_of(Name name, const Tensor& tensor, DType dtype) {
  if (tensor.ndim < 0 || tensor.ndim > Shape::kMaxRank ||
      std::any_of(tensor.shape, tensor.shape + tensor.ndim, [](auto n) { return n < 0; })) {
    throw ValueError(name.str() + " must have up to " + std::to_string(Shape::kMaxRank) +
                     " dimensions, and no negative extent");
  }
  const Shape shape(std::span(tensor.shape, static_cast<std::size_t>(tensor.ndim)));
  if (shape.size() == 0) return {tensor.data, dtype, shape};
  if (tensor.data == nullptr) throw ValueError(name.str() + " has no memory behind it");
  Shape strides = hotrow::detail::contiguous_strides(shape, size_of(dtype));
  for (int d = 0; tensor.strides != nullptr && d < shape.rank(); ++d) {
    // The stride of a single element is never used, and may be anything. CuPy up to 14.2 divides a
    // negative stride as an unsigned number, and the product that wraps around undoes that.
    if (shape[d] > 1 && __builtin_mul_overflow(tensor.strides[d], size_of(dtype), &strides[d]) &&
        !is_gpu(tensor.device.device_type)) {
      throw ValueError(name.str() + " has a stride whose bytes do not fit int64");
    }
  }
  return {static_cast<std::byte*>(tensor.data) + tensor.byte_offset, dtype, shape, strides};
}

/// Its deleter needs no GIL, so any thread may drop the last reference.
nb::object import_quickly(const Exchange& exchange, const View& view, nb::dlpack::dtype dtype,
                          Buffer buffer) {
  struct Owned {
    VersionedTensor managed;
    Buffer buffer;
    std::vector<std::int64_t> layout;  // The extents, and then the strides
  };
  std::vector<std::int64_t> layout(2 * view.rank());
  std::ranges::copy(hotrow::detail::contiguous_strides(view.shape(), 1),
                    std::ranges::copy(view.shape(), layout.begin()).out);
  auto* owned = new Owned{{}, std::move(buffer), std::move(layout)};
  owned->managed = {
      .manager = owned,
      .deleter = [](VersionedTensor* self) { delete static_cast<Owned*>(self->manager); },
      .tensor = {view.size() == 0 ? nullptr : view.data(),
                 {nb::device::cpu::value, 0},
                 view.rank(),
                 dtype,
                 owned->layout.data(),
                 owned->layout.data() + view.rank(),
                 0}};
  void* object = nullptr;
  if (exchange.import_tensor(&owned->managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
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

nb::handle interned(const char* text) {
  PyObject* name = PyUnicode_InternFromString(text);
  if (name == nullptr) throw nb::python_error();
  return name;
}

LayerCall::LayerCall() : was_in_one_(std::exchange(is_in_layer_call, true)) {}

LayerCall::~LayerCall() { is_in_layer_call = was_in_one_; }

bool is_dlpack(nb::handle source) {
  static const nb::handle kName = interned("__dlpack__");
  return !PyList_CheckExact(source.ptr()) && nb::hasattr(source, kName);  // A miss is slow.
}

Borrowed borrow_dlpack(Name name, nb::handle source) {
  auto [exported, flags, owner] = export_tensor(name, source);
  const Tensor* tensor = &exported;
  const int device = tensor->device.device_type;
  if (!is_gpu(device) && !is_host(device)) {
    throw ValueError(name.str() + " is on DLPack device type " + std::to_string(device) +
                     ", but must be on the CPU or a CUDA device");
  }
  const DType dtype = from_dlpack(name, tensor->dtype, (flags & kPaddedToBytes) != 0);
  if (may_be_negated(tensor->dtype) && is_negated(source)) {
    throw ValueError(name.str() + " has a pending negation; call resolve_neg() on it first");
  }
  nb::object element;
  if (dtype >= DType::kBytes1) element = nb::int_(std::bit_cast<std::uint32_t>(tensor->dtype));
  return {.view = view_of(name, *tensor, dtype),
          .owner = std::move(owner),
          .element = std::move(element),
          .read_only = (flags & kReadOnly) != 0,
          .copied = (flags & kCopied) != 0,
          .gpu = is_gpu(device) ? tensor->device.device_id : kHost};
}

std::optional<void*> current_stream_of(nb::handle source, int gpu) {
  const Exchange* exchange = exchange_of(source);
  if (exchange == nullptr) return std::nullopt;
  void* stream = nullptr;
  if (exchange->current_stream(nb::device::cuda::value, gpu, &stream) != 0) {
    throw nb::python_error();
  }
  return stream;
}

nb::object wrap_dlpack(const View& view, Buffer buffer, const Array& like) {
  const bool known = view.dtype() < DType::kBytes1;
  const auto dtype =
      known ? to_dlpack(view.dtype())
            : std::bit_cast<nb::dlpack::dtype>(nb::cast<std::uint32_t>(like.element()));
  if (const Exchange* exchange = exchange_of(like.source())) {
    return import_quickly(*exchange, view, dtype, std::move(buffer));
  }
  const nb::object owner = owner_of(std::move(buffer));
  const nb::object from_dlpack = find_from_dlpack(like.source());
  if (from_dlpack.is_none() && known) return wrap_numpy(view, owner);
  const std::vector<std::size_t> shape(view.shape().begin(), view.shape().end());
  nb::object exported = nb::ndarray<nb::array_api>(view.data(), shape.size(), shape.data(), owner,
                                                   nullptr, dtype, nb::device::cpu::value)
                            .cast();
  return from_dlpack.is_none() ? exported : from_dlpack(exported);
}

}  // namespace hotrow::bindings
