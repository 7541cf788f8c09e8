#include "hotrow/context.h"

namespace hotrow {

std::string_view version() { return HOTROW_VERSION; }

}  // namespace hotrow
