// Runs a model whose input is a batch of float32 rows on one row: predict MODEL NUMBER...
#include <rillet/rillet.h>

#include <iostream>
#include <string>
#include <vector>

int main(int argc, char** argv) try {
  if (argc < 3) {
    std::cerr << "usage: predict MODEL NUMBER...\n";
    return 2;
  }
  std::vector<float> row;
  for (int index = 2; index < argc; ++index) row.push_back(std::stof(argv[index]));

  // value() throws if the result is a failure. Test ok() first to do without exceptions.
  const auto model = rillet::Model::Load(argv[1]).value();
  const std::string input = model.FindSignature().value().inputs.at(0).key;
  const auto x = rillet::Tensor::Of<float>({1, argc - 2}, row);
  const auto outputs = model.Run({{input, x}}).value();

  for (const auto& [name, tensor] : outputs) {
    if (tensor.dtype() != rillet::DType::kFloat32) continue;
    std::cout << name << ':';
    for (const float value : tensor.values<float>()) std::cout << ' ' << value;
    std::cout << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << "predict: " << error.what() << '\n';
  return 1;
}
