#pragma once

#include <pthread.h>

#include <functional>

namespace rillet {

// Calls `work` on a thread whose stack is as small as musl's default, and waits for it.
inline void OnSmallStack(std::function<void()> work) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  const auto call = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  if (pthread_create(&thread, &attributes, call, &work) != 0) std::terminate();
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

}  // namespace rillet
