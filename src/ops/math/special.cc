// Special functions. They are computed in float64 for every dtype.
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "ops/math/elementwise.h"

namespace rillet {
namespace {

namespace special = Eigen::numext;

// The series for zeta adds a term for each step from q up to 0.
void RequireFewTerms(double q) {
  constexpr double kLowest = -1e4;
  Require(!(q < kLowest) || q == std::floor(q), "the argument ", q, " is below the limit of ",
          kLowest);
}

double Zeta(double x, double q) {
  RequireFewTerms(q);
  return special::zeta(x, q);
}

double Polygamma(double n, double x) {
  if (n != 0) RequireFewTerms(x);
  return special::polygamma(n, x);
}

double Igamma(double a, double x) { return special::igamma(a, x); }
double Igammac(double a, double x) { return special::igammac(a, x); }
double IgammaGradA(double a, double x) { return special::igamma_der_a(a, x); }
double GammaSampleGrad(double a, double x) { return special::gamma_sample_der_alpha(a, x); }
double Lgamma(double x) { return special::lgamma(x); }
double Digamma(double x) { return x == 0 ? -HUGE_VAL : special::digamma(x); }
double Ndtri(double p) { return special::ndtri(p); }
double Erfinv(double x) { return Ndtri(0.5 * x + 0.5) / std::numbers::sqrt2; }
double I0(double x) { return special::bessel_i0(x); }
double I0e(double x) { return special::bessel_i0e(x); }
double I1(double x) { return special::bessel_i1(x); }
double I1e(double x) { return special::bessel_i1e(x); }
double K0(double x) { return special::bessel_k0(x); }
double K0e(double x) { return special::bessel_k0e(x); }
double K1(double x) { return special::bessel_k1(x); }
double K1e(double x) { return special::bessel_k1e(x); }
double J0(double x) { return special::bessel_j0(x); }
double J1(double x) { return special::bessel_j1(x); }
double Y0(double x) { return special::bessel_y0(x); }
double Y1(double x) { return special::bessel_y1(x); }
double Betainc(double a, double b, double x) { return special::betainc(a, b, x); }

template <auto kFunction>
struct InDouble {
  template <class T, class... Rest>
  T operator()(T x, Rest... rest) const {
    return static_cast<T>(kFunction(x, rest...));
  }
};

constexpr int kCost = 200;

Kernel PrepareBetainc(PrepareContext& c) {
  Shape shape;
  for (int i = 0; i < 3; ++i) {
    if (c.shape(i).rank() == 0) continue;
    shape = shape.rank() == 0 ? c.shape(i) : MergeShapes(shape, c.shape(i), "shapes");
  }
  return Map(c, Dispatch<FloatTypes>(c.dtype(0), []<class T>() {
               return LoopOf<InDouble<Betainc>{}, T, T, T>(kCost);
             }));
}

template <double (*kFunction)(double)>
constexpr OpSpec Row(const char* name) {
  return {name, kUnarySignature, "T: type", Unary<FloatTypes, InDouble<kFunction>{}, kCost>,
          kMapsInPlace};
}

template <double (*kFunction)(double, double)>
constexpr OpSpec Row(const char* name, const char* arguments) {
  return {name, arguments, "T: type", Binary<FloatTypes, InDouble<kFunction>{}, kCost>,
          kMapsInPlace};
}

constexpr const char* kOfAAndX = "a: T, x: T -> z: T";

const OpRegistration kOps = {
    Row<Lgamma>("Lgamma"),
    Row<Digamma>("Digamma"),
    Row<Ndtri>("Ndtri"),
    Row<Erfinv>("Erfinv"),
    Row<I0>("BesselI0"),
    Row<I0e>("BesselI0e"),
    Row<I1>("BesselI1"),
    Row<I1e>("BesselI1e"),
    Row<K0>("BesselK0"),
    Row<K0e>("BesselK0e"),
    Row<K1>("BesselK1"),
    Row<K1e>("BesselK1e"),
    Row<J0>("BesselJ0"),
    Row<J1>("BesselJ1"),
    Row<Y0>("BesselY0"),
    Row<Y1>("BesselY1"),
    Row<Igamma>("Igamma", kOfAAndX),
    Row<Igammac>("Igammac", kOfAAndX),
    Row<IgammaGradA>("IgammaGradA", kOfAAndX),
    Row<Polygamma>("Polygamma", kOfAAndX),
    Row<Zeta>("Zeta", "x: T, q: T -> z: T"),
    Row<GammaSampleGrad>("RandomGammaGrad", "alpha: T, sample: T -> output: T"),
    {"Betainc", "a: T, b: T, x: T -> z: T", "T: type", PrepareBetainc, kMapsInPlace},
};

}  // namespace
}  // namespace rillet
