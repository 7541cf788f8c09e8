// What `hotrow.distributed` does to each id and key.
#pragma once

#include "bindings.h"

namespace hotrow::bindings {

void bind_sharding(nb::module_& module);

}  // namespace hotrow::bindings
