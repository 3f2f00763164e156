#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace rillet {

// A file that write_fixtures.py made.
inline std::string Fixture(const std::string& name) { return "tests/fixtures/formats/" + name; }

inline void ExpectFailure(const std::function<void()>& action, Code code,
                          std::initializer_list<std::string> words) {
  const Status status = Guard(action);
  EXPECT_EQ(CodeName(status.code()), CodeName(code)) << status.message();
  for (const std::string& word : words) EXPECT_THAT(status.message(), testing::HasSubstr(word));
}

inline constexpr const char* kLfsPointer =
    "version https://git-lfs.github.com/spec/v1\noid sha256:0123456789abcdef\nsize 1234\n";

}  // namespace rillet
