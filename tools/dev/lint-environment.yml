# clang-tidy, with the compiler whose built-in headers it needs and which precompiles for it.
name: rillet-lint
channels:
  - conda-forge
dependencies:
  - clang-tools >=22,<23
  - clang-22 >=22,<23
