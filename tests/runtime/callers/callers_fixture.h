#pragma once

#include <gmock/gmock.h>

#include <sstream>
#include <string>
#include <vector>

#include "tests/runtime/callers/program.h"

namespace user {

class CallersTest : public testing::Test, protected Program {
 protected:
  CallersTest() {
    graph.set_warning_handler([this](const std::string& text) { warnings.push_back(text); });
    session.run(x);
  }

  static std::string at(int line) { return "program.cc:" + std::to_string(line); }
  std::string report_text() const {
    return (std::ostringstream() << graph.growth_since(start)).str();
  }
  // What leak() throws; empty if it does not.
  std::string error_of_leak() {
    try {
      leak(100);
    } catch (const kiln::Error& error) {
      return error.what();
    }
    return {};
  }

  std::vector<std::string> warnings;
  kiln::Graph::Mark start = graph.mark();
};

}  // namespace user
