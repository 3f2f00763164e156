// Moves a tensor between two local processes with UCX. A visitor registers each of an arena's
// regions once, so no tensor needs a registration of its own.
//
//   c++ -std=c++20 transfer.cc $(pkg-config --cflags --libs rillet ucx) && ./a.out
#include <poll.h>
#include <rillet/memory.h>
#include <rillet/tensor.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <map>
#include <numeric>
#include <stdexcept>
#include <string>

namespace {

const rillet::Shape kShape = {512, 1024};

void Check(ucs_status_t status) {
  if (status != UCS_OK) throw std::runtime_error(ucs_status_string(status));
}

// One process's UCX context, and its registered regions.
class Network {
 public:
  Network() {
    ucp_config_t* config = nullptr;
    Check(ucp_config_read(nullptr, nullptr, &config));
    // Shared memory only. Without this, UCX would use an RDMA card if there is one.
    Check(ucp_config_modify(config, "TLS", "sm,self"));
    const ucp_params_t features{.field_mask = UCP_PARAM_FIELD_FEATURES,
                                .features = UCP_FEATURE_RMA};
    Check(ucp_init(&features, config, &context_));
    ucp_config_release(config);
    const ucp_worker_params_t defaults{};
    Check(ucp_worker_create(context_, &defaults, &worker_));
  }
  ~Network() {
    ucp_worker_destroy(worker_);
    ucp_cleanup(context_);
  }

  ucp_worker_h worker() const { return worker_; }
  size_t regions() const { return handles_.size(); }

  rillet::RegionVisitor Registrar() {
    const auto map = [this](const rillet::MemoryRegion& region) -> rillet::Status {
      const ucp_mem_map_params_t range{
          .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
          .address = region.base,
          .length = region.bytes};
      ucp_mem_h handle = nullptr;
      const ucs_status_t status = ucp_mem_map(context_, &range, &handle);
      if (status != UCS_OK) return {rillet::Code::kUnavailable, ucs_status_string(status)};
      handles_[region.base] = handle;
      return {};
    };
    const auto unmap = [this](const rillet::MemoryRegion& region) {
      ucp_mem_unmap(context_, handles_.extract(region.base).mapped());
    };
    return {map, unmap};
  }

  // The registration of the region that holds the tensor.
  ucp_mem_h Handle(const rillet::Tensor& tensor) const {
    return std::prev(handles_.upper_bound(tensor.data()))->second;
  }

  std::string Address() const {
    ucp_worker_attr_t found{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    Check(ucp_worker_query(worker_, &found));
    std::string address(reinterpret_cast<const char*>(found.address), found.address_length);
    ucp_worker_release_address(worker_, found.address);
    return address;
  }

  // What a peer needs in order to read the tensor's region.
  std::string Key(const rillet::Tensor& tensor) const {
    void* packed = nullptr;
    size_t bytes = 0;
    Check(ucp_rkey_pack(context_, Handle(tensor), &packed, &bytes));
    std::string key(static_cast<const char*>(packed), bytes);
    ucp_rkey_buffer_release(packed);
    return key;
  }

  void Finish(ucs_status_ptr_t request) const {
    if (!UCS_PTR_IS_PTR(request)) return Check(UCS_PTR_STATUS(request));
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker_);
    Check(ucp_request_check_status(request));
    ucp_request_free(request);
  }

 private:
  ucp_context_h context_ = nullptr;
  ucp_worker_h worker_ = nullptr;
  std::map<const void*, ucp_mem_h> handles_;
};

// The socket carries only addresses and keys.
void Send(int socket, const std::string& message) {
  if (write(socket, message.data(), message.size()) < 0) throw std::runtime_error("cannot send");
}

std::string Receive(int socket) {
  std::array<char, 65536> message;
  const ssize_t bytes = read(socket, message.data(), message.size());
  if (bytes <= 0) throw std::runtime_error("the other process has gone");
  return {message.data(), static_cast<size_t>(bytes)};
}

void Offer(Network& network, rillet::Tensor& tensor, int socket) {
  std::iota(tensor.data<float>(), tensor.data<float>() + tensor.size(), 0.0F);
  Send(socket, network.Address());
  Send(socket, network.Key(tensor));
  Send(socket, std::to_string(reinterpret_cast<uintptr_t>(tensor.data())));
  // Some transports need the owner's help, so it serves until the reader hangs up.
  pollfd reader{.fd = socket, .events = POLLIN};
  while (poll(&reader, 1, 0) == 0) ucp_worker_progress(network.worker());
}

void Fetch(Network& network, rillet::Tensor& tensor, int socket) {
  const std::string address = Receive(socket);
  const ucp_ep_params_t owner{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = reinterpret_cast<const ucp_address_t*>(address.data())};
  ucp_ep_h endpoint = nullptr;
  Check(ucp_ep_create(network.worker(), &owner, &endpoint));
  ucp_rkey_h key = nullptr;
  Check(ucp_ep_rkey_unpack(endpoint, Receive(socket).data(), &key));
  const ucp_request_param_t registered{.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH,
                                       .memh = network.Handle(tensor)};
  network.Finish(ucp_get_nbx(endpoint, tensor.data(), tensor.bytes(), std::stoull(Receive(socket)),
                             key, &registered));
  ucp_rkey_destroy(key);
  const ucp_request_param_t flush{};
  network.Finish(ucp_ep_close_nbx(endpoint, &flush));

  for (float expected = 0; const float value : tensor.values<float>()) {
    if (value != expected++) throw std::runtime_error("the tensor arrived damaged");
  }
  std::printf("received %zu bytes intact into %zu registered region(s)\n", tensor.bytes(),
              network.regions());
}

bool Run(decltype(Offer)* role, int socket) try {
  Network network;
  rillet::BfcAllocator arena(
      std::make_unique<rillet::HostSubAllocator>(
          rillet::HostSubAllocatorOptions{.visitors = {network.Registrar()}}),
      {.limit = 1 << 30});
  rillet::Tensor tensor(rillet::DType::kFloat32, kShape, arena);
  role(network, tensor, socket);
  return true;
} catch (const std::exception& error) {
  std::fprintf(stderr, "transfer: %s\n", error.what());
  return false;
}

}  // namespace

int main() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets.data()) != 0) return 1;
  const pid_t child = fork();
  if (child < 0) return 1;
  close(sockets[child == 0 ? 0 : 1]);
  if (child == 0) return Run(Offer, sockets[1]) ? 0 : 1;

  const bool fetched = Run(Fetch, sockets[0]);
  close(sockets[0]);
  int status = 0;
  waitpid(child, &status, 0);
  return fetched && status == 0 ? 0 : 1;
}
