#pragma once

#include "rillet/memory/offset_planner.h"
