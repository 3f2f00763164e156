// Sizes that the compiler does not know, but can compare.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <vector>

namespace rillet {

// A table of symbols. A symbol is a very negative number that stands in a Shape for a polynomial in
// unknown sizes, so two dims are sure to be equal just when their numbers are. The arithmetic takes
// and gives numbers of either sign, symbols, and kNothing.
class Symbols {
 public:
  // For a value of which nothing is known, or whose formula would be too long.
  static constexpr int64_t kNothing = std::numeric_limits<int64_t>::min();

  // While one lasts, the functions of shape_rules.h use its table on this thread.
  class Scope {
   public:
    explicit Scope(Symbols& symbols);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    Symbols* const outer_;
  };
  // Null outside any Scope.
  static Symbols* Current();

  // A size that is equal to no other, and at least `least`.
  int64_t Fresh(int64_t least = 0);
  bool Has(int64_t symbol) const;
  // For reports.
  static int64_t NumberOf(int64_t symbol);

  int64_t Add(int64_t a, int64_t b);
  int64_t Subtract(int64_t a, int64_t b) { return Add(a, Multiply(b, -1)); }
  int64_t Multiply(int64_t a, int64_t b);
  // Rounds down. `divisor` is a positive number.
  int64_t FloorDivide(int64_t a, int64_t divisor);
  // Only where the formula shows that there is no remainder.
  int64_t Quotient(int64_t a, int64_t b);
  std::optional<int64_t> LowerBound(int64_t a) const;

 private:
  // A product of atoms, sorted, and sums of their multiples.
  using Monomial = std::vector<int>;
  using Polynomial = std::map<Monomial, int64_t>;
  // An unknown size; or, if it has a divisor, a quotient that was rounded down.
  struct Atom {
    int64_t least = 0;
    int64_t dividend = 0;
    int64_t divisor = 0;
  };

  std::optional<Polynomial> Expand(int64_t a) const;
  int64_t Intern(Polynomial polynomial);
  int64_t AddAtom(const Atom& atom);
  int64_t FloorOfRest(const Polynomial& rest, int64_t divisor);

  std::vector<Atom> atoms_;
  std::map<Polynomial, int64_t> symbols_;
  std::vector<const Polynomial*> polynomials_;
  std::map<std::pair<int64_t, int64_t>, int64_t> quotients_;
};

}  // namespace rillet
