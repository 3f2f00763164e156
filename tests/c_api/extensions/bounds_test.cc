// Odd files and arguments that must cost the host neither its memory nor its life.
#include <sys/resource.h>

#include <fstream>

#include "tests/c_api/client.h"

namespace client {
namespace {

using Bounds = Client;

int64_t PeakMegabytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss / 1024;
}

std::vector<uint8_t> BytesOf(const TensorPtr& tensor) {
  const auto* bytes = static_cast<const uint8_t*>(TF_TensorData(tensor.get()));
  return {bytes, bytes + TF_TensorByteSize(tensor.get())};
}

TEST_F(Bounds, AnyByteButZeroIsTrue) {
  const TensorPtr mask = Make<uint8_t>(TF_BOOL, {4}, {255, 0, 2, 1});
  const TF_Output fed = Add("Identity", "fed", {Placeholder("x", {-1}, TF_BOOL)});
  const TF_Output fixed = Constant("fixed", mask);
  const TF_Output places = Add("Where", "places", {fed});
  Open();
  EXPECT_THAT(BytesOf(Run({{"x", mask}}, fed)), ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(BytesOf(Run({}, fixed)), ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(DimsOf(Run({{"x", mask}}, places)), ElementsAre(3, 1));

  const std::shared_ptr<TFE_TensorHandle> handle(TFE_NewTensorHandle(mask.get(), status),
                                                 TFE_DeleteTensorHandle);
  EXPECT_THAT(BytesOf({TFE_TensorHandleResolve(handle.get(), status), TF_DeleteTensor}),
              ElementsAre(1, 0, 1, 1));
  EXPECT_THAT(BytesOf(mask), ElementsAre(255, 0, 2, 1));
}

TEST_F(Bounds, AFunctionWithAnOpsNameIsNotTakenForTheOp) {
  fs::create_directory(scratch);
  std::ofstream(scratch / "saved_model.pbtxt") << R"(
    meta_graphs {
      meta_info_def { tags: "serve" }
      graph_def {
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape { dim { size: 2 } } } } }
        node { name: "call" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
        node { name: "y" op: "Identity" input: "call" attr { key: "T" value { type: DT_FLOAT } } }
        library { function { signature { name: "Neg" input_arg { name: "x" type: DT_FLOAT } } }
                  function { signature { name: "Assign" } } } } })";
  ASSERT_EQ(Load(scratch), TF_OK) << TF_Message(status);
  EXPECT_EQ(ShapeOf(Output("y")), "?");
  Add("Assign", "nothing", {}, [](auto* node) { TF_SetAttrType(node, "T", TF_FLOAT); });
  EXPECT_EQ(code(), TF_OK) << TF_Message(status);
}

TEST_F(Bounds, ShapesAreNotInferredForMillionsOfOutputs) {
  const TF_Output x = Placeholder("x", {-1, 3});
  TF_Output last = x;
  for (const char* name : {"a", "b", "c"}) {
    last = Add("Unpack", name, {last}, [](auto* node) { TF_SetAttrInt(node, "num", 1 << 20); });
  }
  for (int time = 0; time < 2; ++time) {
    TF_GraphGetTensorNumDims(graph, last, status);
    EXPECT_EQ(code(), TF_RESOURCE_EXHAUSTED);
    EXPECT_THAT(TF_Message(status), HasSubstr("2000000 outputs"));
  }
  EXPECT_EQ(ShapeOf(x), "[?,3]");
}

TEST_F(Bounds, FunctionsDoNotNestInAttributesWithoutEnd) {
  TFE_ContextOptions* settings = TFE_NewContextOptions();
  TFE_Context* context = TFE_NewContext(settings, status);
  TFE_DeleteContextOptions(settings);
  using OpPtr = std::shared_ptr<TFE_Op>;
  // Each level holds the one before it, `width` times. Gives the failure of running the last.
  const auto nest = [&](int levels, int width) {
    OpPtr inner(TFE_NewOp(context, "NoOp", status), TFE_DeleteOp);
    for (int level = 0; level < levels; ++level) {
      const OpPtr outer(TFE_NewOp(context, "NoOp", status), TFE_DeleteOp);
      std::vector<const TFE_Op*> copies(width - 1, inner.get());
      TFE_OpSetAttrFunction(outer.get(), "_one", inner.get());
      TFE_OpSetAttrFunctionList(outer.get(), "_others", copies.data(), width - 1);
      inner = outer;
    }
    int count = 0;
    TFE_Execute(inner.get(), nullptr, &count, status);
    return std::string(TF_Message(status));
  };
  EXPECT_EQ(nest(100, 1), "");
  EXPECT_THAT(nest(101, 1), HasSubstr("deeper than the limit of 100"));
  EXPECT_EQ(nest(10, 2), "");
  EXPECT_THAT(nest(60, 2), HasSubstr("limit of 10000 nested functions"));
  EXPECT_EQ(code(), TF_INVALID_ARGUMENT);
  TFE_DeleteContext(context);
}

TEST_F(Bounds, ANameOfManyScopesCostsOnlyItsLength) {
  std::string name = "a";
  for (int depth = 0; depth < 30'000; ++depth) name += "/a";
  Add("NoOp", name, {});
  const std::string bytes = GraphDef();
  TF_ImportGraphDefOptionsSetUniquifyNames(import_options, 1);
  TF_ImportGraphDefOptionsSetUniquifyPrefix(import_options, 1);
  const int64_t before = PeakMegabytes();
  ASSERT_EQ(Import(bytes, "a/a"), TF_OK) << TF_Message(status);
  EXPECT_LT(PeakMegabytes() - before, 100);
  EXPECT_NE(TF_GraphOperationByName(graph, ("a/a_1/" + name).c_str()), nullptr);
}

}  // namespace
}  // namespace client
