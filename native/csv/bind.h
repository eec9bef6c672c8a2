// The binding files of this folder.
#pragma once

#include "module.h"

namespace feedline::csv {

void bind_shapes(nb::module_& module);

}  // namespace feedline::csv
