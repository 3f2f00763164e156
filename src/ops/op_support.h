// What nearly every op's file needs.
#pragma once

#include "base/dispatch.h"     // IWYU pragma: export
#include "base/error.h"        // IWYU pragma: export
#include "base/shape_rules.h"  // IWYU pragma: export
#include "graph/op.h"          // IWYU pragma: export
#include "tensor/elements.h"   // IWYU pragma: export
