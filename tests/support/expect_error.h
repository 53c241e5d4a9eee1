// Checks on the exceptions that Kiln throws.
#pragma once

#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>

#include "kiln/error.h"
#include "kiln/location.h"

namespace kiln::test {

// Whether `action` throws an `Expected` whose message holds each of `parts`.
template <class Expected, class Action>
testing::AssertionResult throws(const Action& action,
                                std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Expected& error) {
    for (const std::string_view part : parts) {
      if (std::string_view(error.what()).find(part) == std::string_view::npos) {
        return testing::AssertionFailure() << "no \"" << part << "\" in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

// "file.cc:41" for the caller's line, or one near it.
inline std::string line(int offset = 0, Location where = Location::here()) {
  where.line += offset;
  return where.to_string();
}

}  // namespace kiln::test

#define EXPECT_ERROR(Type, statement, ...) \
  EXPECT_TRUE(::kiln::test::throws<Type>([&] { statement; }, {__VA_ARGS__}))
