// The message of a kiln::Error.
#include "kiln/error.h"

#include <utility>

namespace kiln {

Error::Error(std::string message)
    : message_(std::make_shared<const std::string>(std::move(message))) {}

const char* Error::what() const noexcept { return message_ ? message_->c_str() : ""; }

void Error::add_context(std::string_view context) {
  message_ = std::make_shared<const std::string>(std::string(context) + ": " + what());
}

}  // namespace kiln
