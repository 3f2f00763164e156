#include "gpu/runtime/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>

#include "gpu/abi/outcome.h"

namespace rillet::gpu {
namespace {

constexpr const char* kPluginName = "librillet_cuda.so";

std::filesystem::path OwnFolder() {
  Dl_info info;
  link_map* object = nullptr;
  dladdr1(kPluginName, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  // The program itself has no name there.
  const bool library = object != nullptr && object->l_name[0] != '\0';
  return std::filesystem::weakly_canonical(library ? object->l_name : "/proc/self/exe")
      .parent_path();
}

}  // namespace

std::string FindPlugin() {
  if (const char* path = secure_getenv("RILLET_GPU_PLUGIN"); path != nullptr && *path != '\0')
    return path;
  const std::filesystem::path own = OwnFolder();
  const std::filesystem::path lib = own.parent_path() / "lib";
  for (const auto& folder : {own, lib}) {
    if (std::filesystem::exists(folder / kPluginName)) return folder / kPluginName;
  }
  Fail(Code::kUnavailable, "cannot use a GPU: the plug-in ", kPluginName, " is not in ",
       own.string(), own == lib ? "" : " or " + lib.string(),
       "; it is built when nvcc is present, and RILLET_GPU_PLUGIN may name one");
}

Backend& LoadPlugin(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    Fail(Code::kUnavailable, "cannot use a GPU: the plug-in ", path, " does not load: ", dlerror());
  }
  const auto entry = reinterpret_cast<BackendEntry>(dlsym(library, kBackendEntry));
  if (entry == nullptr) {
    Fail(Code::kUnavailable, "cannot use a GPU: ", path, " is no plug-in, since it lacks ",
         kBackendEntry);
  }
  Backend* backend = nullptr;
  Check(entry(kBackendVersion, &backend), "use a GPU");
  return *backend;
}

}  // namespace rillet::gpu
