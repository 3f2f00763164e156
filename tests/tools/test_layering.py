import tempfile
import unittest
from pathlib import Path

from tools.dev.layering import violations

HEADERS = [
    "src/base/error.h",
    "src/exec/plan.h",
    "src/cli/values.h",
    "include/rillet/tensor.h",
    "tests/support/compare.h",
]


def problems(file, included):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        for name in [*HEADERS, file]:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(f"#include {included}\n" if name == file else "")
        return list(violations(root, [root / file]))


class LayeringTest(unittest.TestCase):
    def test_allows_lower_layers_and_own_libraries(self):
        for file, included in [
            ("src/ops/math/add.cc", '"base/error.h"'),
            ("src/ops/math/add.cc", "<Eigen/Core>"),
            ("src/base/a.cc", "<vector>"),
            ("src/cli/main.cc", '"exec/plan.h"'),
            ("src/graph/a.cc", '"rillet/tensor.h"'),
            ("tests/base/a.cc", '"exec/plan.h"'),
        ]:
            self.assertEqual(problems(file, included), [], (file, included))

    def test_refuses_higher_layers_and_other_libraries(self):
        for file, included in [
            ("src/ops/math/add.cc", '"exec/plan.h"'),
            ("src/ops/add.cc", '"../exec/plan.h"'),
            ("src/ops/add.cc", '"hwy/highway.h"'),
            ("src/ops/add.cc", "<boost/any.hpp>"),
            ("src/ops/add.cc", '"tests/support/compare.h"'),
            ("src/base/a.cc", "<png.h>"),
            ("src/memory/a.cc", '"rillet/tensor.h"'),
            ("src/c_api/a.cc", '"cli/values.h"'),
            ("include/rillet/shape.h", '"exec/plan.h"'),
            ("src/unheard_of/a.cc", "<vector>"),
        ]:
            self.assertEqual(len(problems(file, included)), 1, (file, included))
