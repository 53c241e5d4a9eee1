/// \file
/// What the lessons share: their command line, their headings and their exercises.
#pragma once

#include <exception>
#include <functional>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace lessons {

/// Starts a part of a lesson. It returns freed memory to the system, or else a leak in this part
/// would fill the holes that the last one left, and not show.
inline void begin_part(const char* title) {
  std::cout << "\n" << title << "\n\n" << std::flush;
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

/// Ends a lesson. examples/README.md has the answers.
inline void set_exercises(const char* first, const char* second) {
  std::cout << "\nExercises\n\n  a. " << first << "\n  b. " << second << "\n";
}

/// A command line that makes no sense.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The value of each option, by its name: `{"--size", "64"}`.
using Arguments = std::map<std::string, std::string>;

/// The option `name` as a number from `lowest` to `highest`.
template <class T>
T number(const Arguments& arguments, const std::string& name, T lowest, T highest) {
  std::istringstream text(arguments.at(name));
  T value{};
  if (text >> value && text.eof() && value >= lowest && value <= highest) return value;
  std::ostringstream message;
  message << name << " takes a number from " << lowest << " to " << highest << ", not '"
          << text.str() << "'";
  throw UsageError(message.str());
}

/// The option --iterations, or `usual` if it was not given.
inline int iterations(const Arguments& arguments, int usual) {
  if (arguments.at("--iterations").empty()) return usual;
  return number(arguments, "--iterations", 1, 1'000'000);
}

/// Calls `lesson` with `arguments`, as changed by the command line, and returns the exit status:
/// 1 if it throws, and 2 for bad usage.
inline int run_lesson(int argc, char** argv, const char* usage, Arguments arguments,
                      const std::function<void(const Arguments&)>& lesson) {
  try {
    for (int i = 1; i < argc; i += 2) {
      const std::string name = argv[i];
      if (name == "--help" || name == "-h") {
        std::cout << usage;
        return 0;
      }
      if (!arguments.contains(name)) throw UsageError("There is no option '" + name + "'");
      if (i + 1 == argc || *argv[i + 1] == '\0') throw UsageError(name + " needs a value");
      arguments[name] = argv[i + 1];
    }
    std::cout << std::unitbuf;  // Keeps the order of output and warnings, also in a pipe.
    lesson(arguments);
    return 0;
  } catch (const UsageError& error) {
    std::cerr << error.what() << "\n\n" << usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 1;
  }
}

}  // namespace lessons
