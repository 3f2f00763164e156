#pragma once

// Marks what the shared libraries export. Everything else is hidden.
#define RILLET_API __attribute__((visibility("default")))
