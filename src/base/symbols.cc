#include "base/symbols.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/shape_rules.h"

namespace rillet {
namespace {

// Symbols lie far apart, so that plain arithmetic on one does not give another.
constexpr int64_t kSpacing = 1'000'003;
// Within these, no product of two coefficients overflows, and no graph makes formulas explode.
constexpr int64_t kMaxCoefficient = (int64_t{1} << 31) - 1;
constexpr size_t kMaxTerms = 8;
constexpr size_t kMaxDegree = 6;

thread_local Symbols* current = nullptr;

}  // namespace

Symbols::Scope::Scope(Symbols& symbols) : outer_(std::exchange(current, &symbols)) {}

Symbols::Scope::~Scope() { current = outer_; }

Symbols* Symbols::Current() { return current; }

int64_t Symbols::NumberOf(int64_t symbol) { return (kFirstSymbol - symbol) / kSpacing; }

bool Symbols::Has(int64_t symbol) const {
  return IsSymbol(symbol) && (kFirstSymbol - symbol) % kSpacing == 0 &&
         NumberOf(symbol) < std::ssize(polynomials_);
}

std::optional<Symbols::Polynomial> Symbols::Expand(int64_t a) const {
  if (Has(a)) return *polynomials_[NumberOf(a)];
  if (a < -kMaxCoefficient || a > kMaxCoefficient) return std::nullopt;
  return a == 0 ? Polynomial() : Polynomial{{{}, a}};
}

int64_t Symbols::Intern(Polynomial polynomial) {
  std::erase_if(polynomial, [](const auto& term) { return term.second == 0; });
  if (polynomial.empty()) return 0;
  const auto too_large = [](const auto& term) {
    return term.first.size() > kMaxDegree || std::abs(term.second) > kMaxCoefficient;
  };
  if (polynomial.size() > kMaxTerms || std::ranges::any_of(polynomial, too_large)) return kNothing;
  if (polynomial.rbegin()->first.empty()) return polynomial.begin()->second;
  const auto [entry, added] = symbols_.try_emplace(
      std::move(polynomial), kFirstSymbol - kSpacing * std::ssize(polynomials_));
  if (added) polynomials_.push_back(&entry->first);
  return entry->second;
}

int64_t Symbols::AddAtom(const Atom& atom) {
  atoms_.push_back(atom);
  return Intern({{{static_cast<int>(atoms_.size()) - 1}, 1}});
}

int64_t Symbols::Fresh(int64_t least) { return AddAtom({.least = least}); }

int64_t Symbols::Add(int64_t a, int64_t b) {
  auto sum = Expand(a);
  const auto other = Expand(b);
  if (!sum || !other) return kNothing;
  for (const auto& [monomial, coefficient] : *other) (*sum)[monomial] += coefficient;
  return Intern(*std::move(sum));
}

int64_t Symbols::Multiply(int64_t a, int64_t b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  const auto left = Expand(a), right = Expand(b);
  if (!left || !right) return kNothing;
  Polynomial product;
  for (const auto& [x, m] : *left) {
    for (const auto& [y, n] : *right) {
      Monomial monomial;
      std::ranges::merge(x, y, std::back_inserter(monomial));
      if (std::abs(product[monomial] += m * n) > kMaxCoefficient) return kNothing;
    }
  }
  return Intern(std::move(product));
}

int64_t Symbols::FloorDivide(int64_t a, int64_t divisor) {
  const auto dividend = Expand(a);
  if (!dividend || divisor > kMaxCoefficient) return kNothing;
  Polynomial whole, rest;
  for (const auto& [monomial, coefficient] : *dividend) {
    const int64_t remainder = (coefficient % divisor + divisor) % divisor;
    whole[monomial] = (coefficient - remainder) / divisor;
    if (remainder > 0) rest[monomial] = remainder;
  }
  return Add(Intern(std::move(whole)), FloorOfRest(rest, divisor));
}

// The coefficients of `rest` are positive and below the divisor.
int64_t Symbols::FloorOfRest(const Polynomial& rest, int64_t divisor) {
  if (rest.empty() || rest.rbegin()->first.empty()) return 0;
  const auto& [monomial, coefficient] = *rest.rbegin();
  const int64_t offset = rest.begin()->first.empty() ? rest.begin()->second : 0;
  // Two strides in turn are one, so that the branches of a network agree on their sizes.
  if (rest.size() == (offset > 0 ? 2 : 1) && monomial.size() == 1 && coefficient == 1) {
    if (const Atom inner = atoms_[monomial[0]]; inner.divisor > 0)
      return FloorDivide(Add(inner.dividend, offset * inner.divisor), inner.divisor * divisor);
  }
  const int64_t dividend = Intern(rest);
  if (const auto known = quotients_.find({dividend, divisor}); known != quotients_.end())
    return known->second;
  const int64_t least = LowerBound(dividend).value_or(0) / divisor;
  return quotients_[{dividend, divisor}] = AddAtom({least, dividend, divisor});
}

int64_t Symbols::Quotient(int64_t a, int64_t b) {
  const auto dividend = Expand(a), divisor = Expand(b);
  if (!dividend || !divisor || divisor->empty()) return kNothing;
  // Divides what it can by the divisor's highest term, and then checks the result.
  const auto& [leading, factor] =
      *std::ranges::max_element(*divisor, {}, [](const auto& term) { return term.first.size(); });
  Polynomial guess;
  for (const auto& [monomial, coefficient] : *dividend) {
    if (!std::ranges::includes(monomial, leading)) continue;
    Monomial rest;
    std::ranges::set_difference(monomial, leading, std::back_inserter(rest));
    guess[rest] = coefficient / factor;
  }
  const int64_t quotient = Intern(std::move(guess));
  return Multiply(quotient, b) == a ? quotient : kNothing;
}

std::optional<int64_t> Symbols::LowerBound(int64_t a) const {
  if (!Has(a)) return a > kFirstSymbol ? std::optional(a) : std::nullopt;
  int64_t bound = 0;
  for (const auto& [monomial, coefficient] : *polynomials_[NumberOf(a)]) {
    if (coefficient < 0 && !monomial.empty()) return std::nullopt;
    bound += std::accumulate(monomial.begin(), monomial.end(), coefficient,
                             [&](int64_t product, int atom) {
                               return std::min(product * atoms_[atom].least, kMaxCoefficient);
                             });
  }
  return bound;
}

}  // namespace rillet
