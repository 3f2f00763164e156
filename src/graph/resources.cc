#include "graph/resources.h"

#include "absl/strings/str_cat.h"
#include "graph/anonymous.h"
#include "graph/kernel.h"

namespace rillet {

Handle Resources::FindOrCreate(std::string_view kind, std::string_view name,
                               absl::FunctionRef<Handle()> create) {
  const std::scoped_lock lock(mutex_);
  Handle& object = objects_[absl::StrCat(kind, ":", name)];
  if (!object) object = create();
  return object;
}

Handle Resources::Share(const std::string& key, absl::FunctionRef<Handle()> create) {
  const std::scoped_lock lock(mutex_);
  if (shared_.size() >= next_sweep_) {
    std::erase_if(shared_, [](const auto& entry) { return entry.second.expired(); });
    next_sweep_ = 2 * shared_.size() + 64;
  }
  std::weak_ptr<Object>& entry = shared_[key];
  Handle object = entry.lock();
  if (!object) entry = object = create();
  return object;
}

std::string ResourceName(const PrepareContext& context) {
  const std::string& container = context.attr("container").AsString();
  const std::string& shared_name = context.attr("shared_name").AsString();
  const bool own = shared_name.empty() || shared_name == kAnonymousName;
  return absl::StrCat(container, container.empty() ? "" : "//", own ? context.name() : shared_name);
}

}  // namespace rillet
