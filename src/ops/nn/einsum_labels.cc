#include "ops/nn/einsum_labels.h"

namespace rillet::einsum {

Equation EquationOf(const PrepareContext& c) {
  std::vector<Shape> operands;
  operands.reserve(c.num_inputs());
  for (int input = 0; input < c.num_inputs(); ++input) operands.push_back(c.shape(input));
  return {c.attr("equation").AsString(), operands};
}

std::optional<cpu::MatMul::Matrices> AsMatrices(const Layout& layout, const Grouping& groups,
                                                const ByLabel& dims, bool may_be_transposed) {
  const auto row = layout.Merged(groups.rows, dims);
  const auto column = layout.Merged(groups.columns, dims);
  if (!row || !column) return std::nullopt;
  const bool transposed = *row == 1 && groups.rows.rank() > 0;
  if (*column != 1 && !(may_be_transposed && transposed)) return std::nullopt;
  return {{Pick(layout.strides, groups.batch), *row, *column}};
}

ProductLabels::ProductLabels(const Layout& a, const Layout& b, const Layout& output)
    : batch(output.Where([&](int64_t label) { return a.Has(label) && b.Has(label); })),
      m(output.Where([&](int64_t label) { return !b.Has(label); })),
      n(output.Where([&](int64_t label) { return !a.Has(label); })),
      k(b.Where([&](int64_t label) { return a.Has(label) && !output.Has(label); })) {}

}  // namespace rillet::einsum
