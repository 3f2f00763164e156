#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <utility>

namespace rillet {

// Adds a test that is known only at run time. Call it before RUN_ALL_TESTS.
inline void AddTest(const char* suite, const std::string& name, std::function<void()> body) {
  struct FunctionTest : testing::Test {
    explicit FunctionTest(std::function<void()> function) : function(std::move(function)) {}
    void TestBody() override { function(); }
    std::function<void()> function;
  };
  testing::RegisterTest(
      suite, name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
      [body = std::move(body)]() -> testing::Test* { return new FunctionTest(body); });
}

}  // namespace rillet
