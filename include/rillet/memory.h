// Rillet's memory layer. It also ships alone: CMake rillet::memory, pkg-config rillet-memory.
#pragma once

#include "rillet/memory/allocator.h"
#include "rillet/memory/bfc_allocator.h"
#include "rillet/memory/fault.h"
#include "rillet/memory/host_memory.h"
#include "rillet/memory/memory_resource.h"
#include "rillet/memory/offset_planner.h"
#include "rillet/memory/pool_allocator.h"
#include "rillet/memory/registry.h"
#include "rillet/memory/scopes.h"
#include "rillet/memory/sub_allocator.h"
#include "rillet/memory/wrappers.h"
