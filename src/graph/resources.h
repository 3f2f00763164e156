#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "absl/functional/function_ref.h"
#include "tensor/object.h"

namespace rillet {

class PrepareContext;

// A model's state: variables, tables and random streams, by name. It outlasts every plan.
class Resources {
 public:
  // The object of this kind and name, which `create` makes if there is none.
  Handle FindOrCreate(std::string_view kind, std::string_view name,
                      absl::FunctionRef<Handle()> create);

  template <class T, class... Args>
  std::shared_ptr<T> FindOrCreate(std::string_view name, const Args&... args) {
    return std::static_pointer_cast<T>(
        FindOrCreate(T::kKind, name, [&] { return std::make_shared<T>(args...); }));
  }

  // Like FindOrCreate, but the object lasts only as long as someone holds it. For what plans
  // derive from constants and can share, such as packed weights.
  Handle Share(const std::string& key, absl::FunctionRef<Handle()> create);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, Handle> objects_;
  std::unordered_map<std::string, std::weak_ptr<Object>> shared_;
  size_t next_sweep_ = 0;
};

// The name of the resource that a node makes: its `container` and `shared_name` attributes, with
// the node's own name in place of an empty shared name.
std::string ResourceName(const PrepareContext& context);

}  // namespace rillet
