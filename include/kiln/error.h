/// \file
/// The exceptions that Kiln throws. They are named after TensorFlow's error codes.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)

namespace kiln {

/// The kind of an Error, for a log, a status or another language. The numbers are TensorFlow's and
/// gRPC's.
enum class ErrorCode : std::uint8_t {
  kCancelled = 1,           ///< CancelledError
  kUnknown = 2,             ///< An Error of no particular kind.
  kInvalidArgument = 3,     ///< InvalidArgumentError
  kDeadlineExceeded = 4,    ///< DeadlineExceededError
  kNotFound = 5,            ///< NotFoundError
  kAlreadyExists = 6,       ///< AlreadyExistsError
  kPermissionDenied = 7,    ///< PermissionDeniedError
  kResourceExhausted = 8,   ///< ResourceExhaustedError
  kFailedPrecondition = 9,  ///< FailedPreconditionError, and so GraphFinalizedError
  kOutOfRange = 11,         ///< OutOfRangeError
  kUnimplemented = 12,      ///< UnimplementedError
  kInternal = 13,           ///< InternalError
  kDataLoss = 15,           ///< DataLossError
};

/// The base of every exception that Kiln throws. The message names the file or node and the cause.
class Error : public std::exception {
 public:
  /// An error that says `message`.
  explicit Error(std::string message);

  /// The message.
  const char* what() const noexcept override;
  /// Which of the classes below this is.
  virtual ErrorCode code() const noexcept { return ErrorCode::kUnknown; }

  /// Puts "`context`: " before the message. Catch by reference, call this, and `throw;` again.
  void add_context(std::string_view context);

 private:
  friend struct ErrorAccess;

  std::shared_ptr<const std::string> message_;  // Shared, so that copying cannot throw.
  bool names_node_ = false;
};

/// A shape, dtype, attribute or value that the operation cannot take.
class InvalidArgumentError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kInvalidArgument; }
};

/// A name or a file that does not exist.
class NotFoundError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kNotFound; }
};

/// A name that is taken.
class AlreadyExistsError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kAlreadyExists; }
};

/// A call at the wrong time: an uninitialized variable, a closed session, a graph that is gone.
class FailedPreconditionError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kFailedPrecondition; }
};

/// A change to a finalized graph. The graph is exactly as it was before the attempt.
class GraphFinalizedError : public FailedPreconditionError {
 public:
  using FailedPreconditionError::FailedPreconditionError;
};

/// An index or a counter past its end.
class OutOfRangeError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kOutOfRange; }
};

/// A limit was reached: memory, a graph's budget, disk space, or one of Kiln's own limits.
class ResourceExhaustedError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kResourceExhausted; }
};

/// An op, dtype or file format that Kiln does not support.
class UnimplementedError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kUnimplemented; }
};

/// A file that is truncated or damaged.
class DataLossError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kDataLoss; }
};

/// A file that may not be read or written.
class PermissionDeniedError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kPermissionDenied; }
};

/// A run that was cancelled, or whose session was closed meanwhile.
class CancelledError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kCancelled; }
};

/// A run that outlasted its timeout.
class DeadlineExceededError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kDeadlineExceeded; }
};

/// A fault in Kiln itself.
class InternalError : public Error {
 public:
  using Error::Error;
  ErrorCode code() const noexcept override { return ErrorCode::kInternal; }
};

}  // namespace kiln

#pragma GCC visibility pop
