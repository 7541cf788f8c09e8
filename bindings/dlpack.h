// Arrays of other libraries, through DLPack.
#pragma once

#include "array.h"

namespace hotrow::bindings {

bool is_dlpack(nb::handle source);

/// While it lasts, this thread's calls come from the PyTorch layers. Those answer to autograd
/// themselves, so a tensor that it tracks is taken as any other.
class LayerCall {
 public:
  LayerCall();
  LayerCall(const LayerCall&) = delete;
  LayerCall& operator=(const LayerCall&) = delete;
  ~LayerCall();

 private:
  bool was_in_one_;
};

/// `source` has `__dlpack__`.
Borrowed borrow_dlpack(Name name, nb::handle source);

/// An array of `like`'s library on `view`'s memory, which lies in `buffer`. If that library
/// has no `from_dlpack`, a NumPy array.
nb::object wrap_dlpack(const View& view, Buffer buffer, const Array& like);

/// The current stream of the array's library on this GPU, if DLPack's C functions can tell.
std::optional<void*> current_stream_of(nb::handle source, int gpu);

/// A name that is kept for good. Python caches its look-ups only of interned names.
nb::handle interned(const char* text);

}  // namespace hotrow::bindings
