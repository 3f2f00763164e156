#pragma once

#include <deque>
#include <memory>
#include <string_view>
#include <unordered_map>

#include "session/session.h"
#include "tensorflow/c/c_api.h"

namespace rillet::c_api {
struct GraphState;
}

struct TF_Operation {
  const rillet::NodeDef* node;
  const rillet::c_api::GraphState* graph;
};

namespace rillet::c_api {

// What a TF_Graph shares with its sessions. Its methods take the lock themselves.
struct GraphState : SharedGraph {
  // Takes over `loaded`. A graph that has nodes already is an error.
  void Adopt(SourceGraph loaded);
  // Adds all of `imported`, or nothing.
  void Import(SourceGraph imported, std::string_view prefix);
  void Clear();

  // One for each node of `source`, in its order.
  std::deque<TF_Operation> operations;
  std::unordered_map<std::string_view, TF_Operation*> by_name;

 private:
  void AddOperations();
};

// Nothing for an op that Rillet lacks.
std::optional<std::vector<DType>> OutputDTypes(const TF_Operation& operation);

}  // namespace rillet::c_api

struct TF_Graph {
  std::shared_ptr<rillet::c_api::GraphState> state = std::make_shared<rillet::c_api::GraphState>();
};
