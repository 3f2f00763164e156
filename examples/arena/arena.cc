// Uses the memory library alone: fills an arena, and shows why it then refuses.
#include <rillet/memory.h>

#include <iostream>

int main() {
  rillet::BfcAllocator arena(std::make_unique<rillet::HostSubAllocator>(), {.limit = 1 << 30});
  const size_t bytes = 600 << 20;
  void* block = arena.Allocate(bytes, 4096);
  if (arena.Allocate(bytes) == nullptr) std::cout << arena.ExhaustionReport(bytes) << '\n';
  arena.Deallocate(block);
  arena.ReleaseFreeMemory();
  std::cout << arena.Stats()->bytes_reserved << " bytes are still reserved\n";
}
