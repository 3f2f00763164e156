// Gamma, Poisson and binomial numbers, all drawn in float64.
#include "ops/random/source.h"

namespace rillet {
namespace {

using ValueTypes = IndexTypes::With<float, double, Float16>;

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
// Each rejection method accepts most proposals, unless its parameters make no sense.
constexpr int kMaxProposals = 1000;

// The numbers for one output. TensorFlow uses the two of each block last first.
class Draws {
 public:
  explicit Draws(const Philox& generator) : generator_(generator) {}

  double Uniform() { return Take(uniform_, UniformGroup<double>); }
  double Normal() { return Take(normal_, NormalGroup<double>); }

 private:
  struct Stock {
    Group<double> values = {};
    int left = 0;
  };

  double Take(Stock& stock, Group<double> (*make)(const Philox::Block&)) {
    if (stock.left == 0) stock = {make(generator_.Next()), 2};
    return stock.values[--stock.left];
  }

  Philox generator_;
  Stock uniform_;
  Stock normal_;
};

// Marsaglia and Tsang, "A simple method for generating gamma variables", 2000.
double DrawGamma(double alpha, Draws draws) {
  if (std::abs(alpha - 1) < std::numeric_limits<double>::epsilon()) {
    return -std::log(1 - draws.Uniform());
  }
  const double d = alpha + (alpha < 1 ? 2.0 / 3 : -1.0 / 3);
  const double c = 1.0 / 3 / std::sqrt(d);
  while (true) {
    const double x = draws.Normal();
    const double root = 1 + c * x;
    if (root <= 0) continue;
    const double v = root * root * root;
    const double u = draws.Uniform();
    if (u < 1 - 0.0331 * (x * x) * (x * x) ||
        std::log(u) < 0.5 * x * x + d * (1 - v + std::log(v))) {
      return alpha < 1 ? d * v * std::pow(draws.Uniform(), 1 / alpha) : d * v;
    }
  }
}

// std::lgamma writes to a global.
double LogFactorial(double k) {
  int sign = 0;
  return lgamma_r(k + 1, &sign);
}

// Knuth's product of uniforms for small rates, and Hormann's PTRS (1993) for the rest.
double DrawPoisson(double rate, double highest, Draws draws) {
  if (rate < 10) {
    const double floor = std::exp(-rate);
    int count = 0;
    double product = draws.Uniform();
    for (; product > floor; ++count) product *= draws.Uniform();
    return count;
  }
  if (!std::isfinite(rate)) return rate;
  const double b = 0.931 + 2.53 * std::sqrt(rate);
  const double a = -0.059 + 0.02483 * b;
  for (int proposal = 0; proposal < kMaxProposals; ++proposal) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / edge + b) * u + rate + 0.43);
    if (k > highest) continue;
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return k;
    if (k < 0 || (edge < 0.013 && v > edge)) continue;
    const double height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (std::log(height) <= k * std::log(rate) - rate - LogFactorial(k)) return k;
  }
  Fail(Code::kInvalidArgument, "rate ", rate, " is too large for the output's dtype");
}

// How far log(k!) lies above Stirling's approximation.
double StirlingError(double k) {
  if (k <= 9) {
    const double next = std::trunc(k) + 1;
    return LogFactorial(next - 1) - (next - 0.5) * std::log(next) + next -
           0.5 * std::log(2 * std::numbers::pi);
  }
  const double square = (k + 1) * (k + 1);
  return (1.0 / 12 - (1.0 / 360 - 1.0 / 1260 / square) / square) / (k + 1);
}

// Hormann's BTRS (1993), for p <= 0.5 and a mean of at least 10.
double BinomialByRejection(double n, double p, Draws draws) {
  const double deviation = std::sqrt(n * p * (1 - p));
  const double b = 1.15 + 2.53 * deviation;
  const double a = -0.0873 + 0.0248 * b + 0.01 * p;
  const double odds = p / (1 - p);
  const double mode = std::floor((n + 1) * p);
  while (true) {
    const double u = draws.Uniform() - 0.5;
    const double v = draws.Uniform();
    const double edge = 0.5 - std::abs(u);
    const double k = std::floor((2 * a / edge + b) * u + (n * p + 0.5));
    if (edge >= 0.07 && v <= 0.92 - 4.2 / b) return k;
    if (k < 0 || k > n) continue;
    const double height = v * (2.83 + 5.1 / b) * deviation / (a / (edge * edge) + b);
    const double bound = (mode + 0.5) * std::log((mode + 1) / (odds * (n - mode + 1))) +
                         (n + 1) * std::log((n - mode + 1) / (n - k + 1)) +
                         (k + 0.5) * std::log(odds * (n - k + 1) / (k + 1)) + StirlingError(mode) +
                         StirlingError(n - mode) - StirlingError(k) - StirlingError(n - k);
    if (std::log(height) <= bound) return k;
  }
}

// Counts the geometric waits that fit in n trials.
double BinomialByWaiting(double n, double p, Draws draws) {
  double trials = 0;
  for (int successes = 0;; ++successes) {
    trials += std::ceil(std::log(draws.Uniform()) / std::log1p(-p));
    if (trials > n) return successes;
  }
}

double DrawBinomial(double n, double p, DType precision, const Philox& start, int64_t index) {
  if (n <= 0 || p <= 0) return 0;
  if (p >= 1) return n;
  if (std::isnan(n) || std::isnan(p)) return kNaN;
  const double rarer = std::min(p, 1 - p);
  const bool large_mean =
      Dispatch<ValueTypes>(precision, [&]<class T>() { return static_cast<T>(n * rarer) >= 10; });
  constexpr uint64_t kBlocksPerWait = 42;
  const double count =
      large_mean
          ? BinomialByRejection(n, rarer, Draws(start.Skipped(index * Philox::kBlocksPerOutput)))
          : BinomialByWaiting(n, rarer, Draws(start.Skipped(index * kBlocksPerWait)));
  return p <= 0.5 ? count : n - count;
}

double ValueAt(const Tensor& tensor, int64_t index) {
  return Dispatch<ValueTypes>(
      tensor.dtype(), [&]<class T>() { return static_cast<double>(tensor.data<T>()[index]); });
}

// The element of `tensor` that broadcasting to `shape` puts at `index`.
double BroadcastValueAt(const Tensor& tensor, const Shape& shape, int64_t index) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= tensor.rank(); ++back) {
    const int64_t dim = tensor.dim(tensor.rank() - back);
    if (dim > 1) source += index % dim * stride;
    index /= shape[shape.rank() - back];
    stride *= dim;
  }
  return ValueAt(tensor, source);
}

template <class T>
bool Holds(double value) {
  if constexpr (std::is_integral_v<T>) {
    constexpr auto kLowest = static_cast<double>(std::numeric_limits<T>::min());
    return value >= kLowest && value < -kLowest;
  }
  return true;
}

// The output is [samples, parameters], but its draws are numbered parameter by parameter.
void Sample(RunContext& r, int64_t parameters,
            absl::FunctionRef<double(int64_t parameter, int64_t draw)> sample) {
  Tensor& output = r.output(0);
  r.pool().ParallelFor(output.size(), 500, [&](int64_t begin, int64_t end) {
    const int64_t samples = output.size() / parameters;
    for (int64_t at = begin; at < end; ++at) {
      const int64_t parameter = at % parameters;
      const double value = sample(parameter, parameter * samples + at / parameters);
      Dispatch<ValueTypes>(output.dtype(), [&]<class T>() {
        Require(Holds<T>(value), "a sample is ", value, ", which ", output.dtype(), " cannot hold");
        output.data<T>()[at] = static_cast<T>(value);
      });
    }
  });
}

// The oldest ops take the shape of the samples for one parameter; the others take the output's.
Shape SetSampleShape(PrepareContext& c, Seeding seeding, const Shape& parameters) {
  Shape shape = ShapeFromTensor(c.value(seeding == Seeding::kVariable ? 2 : 0));
  if (seeding == Seeding::kAttributes) shape.Append(parameters);
  const int leading = shape.rank() - parameters.rank();
  Require(leading >= 0 && shape.From(leading) == parameters, "shape ", shape,
          " must end with the parameters' shape ", parameters);
  c.SetShape(0, shape);
  return shape;
}

// For distributions whose one parameter is the last input.
template <class Draw>
Kernel PrepareOneParameter(PrepareContext& c, Seeding seeding, Draw draw) {
  const int input = c.num_inputs() - 1;
  const int64_t size = SetSampleShape(c, seeding, c.shape(input)).elements();
  return [=, source = PrepareSource(c, seeding, 1)](RunContext& r) {
    const Philox start = source(r, size * Philox::kBlocksPerOutput);
    Sample(r, r.input(input).size(), [&](int64_t parameter, int64_t index) {
      return draw(ValueAt(r.input(input), parameter),
                  Draws(start.Skipped(index * Philox::kBlocksPerOutput)));
    });
  };
}

Kernel Gamma(PrepareContext& c, Seeding seeding) {
  return PrepareOneParameter(c, seeding, DrawGamma);
}

Kernel Poisson(PrepareContext& c, Seeding seeding) {
  const double highest = Dispatch<ValueTypes>(c.output_dtype(0), []<class T>() -> double {
    return std::is_same_v<T, Float16> ? 65504.0
                                      : static_cast<double>(std::numeric_limits<T>::max());
  });
  return PrepareOneParameter(c, seeding, [highest](double rate, const Draws& draws) {
    return DrawPoisson(rate, highest, draws);
  });
}

Kernel Binomial(PrepareContext& c, Seeding seeding) {
  const int counts = c.num_inputs() - 2;
  const int probs = counts + 1;
  const Shape parameters = BroadcastShapes(c.shape(counts), c.shape(probs));
  const Shape shape = SetSampleShape(c, seeding, parameters);
  const int64_t samples = shape.Product(0, shape.rank() - parameters.rank());
  // TensorFlow's allowance, which fixes where a generator's next numbers come from.
  const uint64_t blocks = parameters.elements() * 50 * (samples + 3) * Philox::kBlocksPerOutput;
  const int first = seeding == Seeding::kVariable ? 0 : 1;
  return [=, source = PrepareSource(c, seeding, first)](RunContext& r) {
    const Philox start = source(r, blocks);
    Sample(r, parameters.elements(), [&](int64_t parameter, int64_t index) {
      return DrawBinomial(BroadcastValueAt(r.input(counts), parameters, parameter),
                          BroadcastValueAt(r.input(probs), parameters, parameter),
                          r.input(probs).dtype(), start, index);
    });
  };
}

using enum Seeding;

const OpRegistration kOps = {
    {"RandomGamma", "shape: host S, alpha: T -> output: T",
     "seed: int = 0; seed2: int = 0; S: type; T: type", Seeded<Gamma, kAttributes>, kStateful},
    {"StatelessRandomGammaV2", "shape: host T, seed: Tseed, alpha: dtype -> output: dtype",
     "dtype: type; T: type; Tseed: type = int64", Seeded<Gamma, kSeed>},
    {"StatelessRandomGammaV3",
     "shape: host shape_dtype, key: uint64, counter: uint64, alg: int32, alpha: dtype "
     "-> output: dtype",
     "dtype: type; shape_dtype: type = int32", Seeded<Gamma, kKeyCounter>},
    {"RandomPoisson", "shape: host S, rate: dtype -> output: dtype",
     "seed: int = 0; seed2: int = 0; S: type; dtype: type", Seeded<Poisson, kAttributes>,
     kStateful},
    {"RandomPoissonV2", "shape: host S, rate: R -> output: dtype",
     "seed: int = 0; seed2: int = 0; S: type; R: type = float64; dtype: type = int64",
     Seeded<Poisson, kAttributes>, kStateful},
    {"StatelessRandomPoisson", "shape: host T, seed: Tseed, lam: Rtype -> output: dtype",
     "Rtype: type; dtype: type; T: type; Tseed: type = int64", Seeded<Poisson, kSeed>},
    {"StatelessRandomBinomial", "shape: host S, seed: Tseed, counts: T, probs: T -> output: dtype",
     "S: type; Tseed: type = int64; T: type = float64; dtype: type = int64",
     Seeded<Binomial, kSeed>},
    {"StatefulRandomBinomial",
     "resource: resource, algorithm: int64, shape: host S, counts: T, probs: T -> output: dtype",
     "S: type; T: type = float64; dtype: type = int64", Seeded<Binomial, kVariable>, kStateful},
};

}  // namespace
}  // namespace rillet
