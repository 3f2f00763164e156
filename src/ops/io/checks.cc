// Ops that check or print values.
#include <atomic>
#include <cmath>
#include <cstdio>

#include "graph/resources.h"
#include "ops/op_support.h"
#include "ops/strings/summary.h"
#include "tensor/reservation.h"

namespace rillet {
namespace {

// Every input after the first, each in brackets.
std::string DataText(const RunContext& r, int64_t edge) {
  std::string text;
  // One tensor may be any number of the inputs.
  Reservation room;
  for (int i = 1; i < r.num_inputs(); ++i) {
    const Tensor& data = r.input(i);
    const bool sentence = data.rank() == 0 && data.dtype() == DType::kString;
    const std::string shown = sentence ? data.scalar<std::string>() : Summarize(data, edge);
    room.Add(std::ssize(shown));
    absl::StrAppend(&text, i > 1 ? " " : "", data.rank() == 0 ? "[" + shown + "]" : shown);
  }
  return text;
}

void Write(std::FILE* stream, const std::string& text) {
  std::fwrite(text.data(), 1, text.size(), stream);
  std::fflush(stream);
}

Kernel PrepareAssert(PrepareContext& c) {
  return [edge = c.attr("summarize").AsInt()](RunContext& r) {
    RequireRank(r.input(0).shape(), 0, "the condition");
    if (!*r.in<bool>(0)) Fail(Code::kInvalidArgument, "assertion failed: ", DataText(r, edge));
  };
}

struct PrintCount final : Object {
  static constexpr std::string_view kKind = "a count of prints";
  std::atomic<int64_t> count = 0;
};

Kernel PreparePrint(PrepareContext& c) {
  c.Promise(0, c.fact(0).shape, c.fact(0).element_shape);
  return [message = c.attr("message").AsString(), limit = c.attr("first_n").AsInt(),
          edge = c.attr("summarize").AsInt(),
          printed = c.resources().FindOrCreate<PrintCount>(c.name())](RunContext& r) {
    if (limit < 0 || printed->count++ < limit) Write(stderr, message + DataText(r, edge) + "\n");
    r.SetOutput(0, r.input(0));
  };
}

Kernel PreparePrintV2(PrepareContext& c) {
  RequireRank(c.shape(0), 0, "the input");
  const std::string& name = c.attr("output_stream").AsString();
  const bool log = name == "log(info)" || name == "log(warning)" || name == "log(error)";
  if (name != "stdout" && name != "stderr" && !log) {
    Fail(name.starts_with("file://") ? Code::kUnimplemented : Code::kInvalidArgument,
         "cannot print to '", name, "'; the choices are stdout, stderr and log(...)");
  }
  return [stream = name == "stdout" ? stdout : stderr, end = c.attr("end").AsString()](
             RunContext& r) { Write(stream, *r.in<std::string>(0) + end); };
}

Kernel PrepareCheckNumerics(PrepareContext& c) {
  c.Promise(0, c.fact(0).shape);
  return Dispatch<FloatTypes>(c.dtype(0), [&]<class T>() -> Kernel {
    return [message = c.attr("message").AsString()](RunContext& r) {
      bool nan = false;
      bool infinity = false;
      for (const T value : r.input(0).values<T>()) {
        nan |= std::isnan(value);
        infinity |= std::isinf(value);
      }
      Require(!nan && !infinity, message, " : the tensor has ", infinity ? "Inf" : "",
              nan && infinity ? " and " : "", nan ? "NaN" : "", " values");
      r.SetOutput(0, r.input(0));
    };
  });
}

constexpr unsigned kChecksNumbers = kChecks | kAnyShape | kForwards | kWidensHalf;

const OpRegistration kOps = {
    {"Assert", "condition: bool, data: T ->", "T: list(type); summarize: int = 3", PrepareAssert,
     kChecks | kAnyShape},
    {"Print", "input: T, data: U -> output: T",
     "T: type; U: list(type); message: string = ''; first_n: int = -1; summarize: int = 3",
     PreparePrint, kStateful | kReadsOnly | kAnyShape | kForwards},
    {"PrintV2", "input: string ->", "output_stream: string = 'stderr'; end: string = '\n'",
     PreparePrintV2, kStateful},
    {"CheckNumerics", "tensor: T -> output: T", "T: type; message: string", PrepareCheckNumerics,
     kChecksNumbers},
    {"CheckNumericsV2", "tensor: T -> output: T", "T: type; message: string", PrepareCheckNumerics,
     kChecksNumbers},
};

}  // namespace
}  // namespace rillet
