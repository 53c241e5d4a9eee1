// All of Kiln's calls to MPI. Between joining and leaving, none of them blocks.
//
// A rank that ends or fails sends every other a farewell, with the number of collectives that it
// completed. A rank that needs one more then fails too, where MPI would let it wait for ever.
#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/mpi/exchange.h"

namespace kiln::mpi {

// For one thread at a time. After a failure MPI may still use its memory, so it must then be
// leaked.
class Communicator {
 public:
  // Whether a launcher has started this process, or the program has started MPI.
  static bool is_wanted();

  Communicator();
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }

  bool is_idle() const { return !exchange_; }
  void begin(const Exchange& exchange);
  // Takes the exchange as far as it can go now, and returns whether it is complete. Throws
  // FailedPreconditionError if it never will be.
  bool advance();

  // Tells the other ranks that this one has failed, unless it has already left.
  void announce_failure(std::string_view reason) noexcept;
  // Waits until every rank has left, or one has failed. Returns whether all ended well, in which
  // case it has also closed MPI.
  bool leave() noexcept;

 private:
  struct Farewell {
    std::int64_t completed = 0;
    std::int32_t rank = 0;
    std::array<char, 500> failure{};  // Empty if it ended well.
  };

  void compare_headers() const;
  // Returns false if no data is left to move.
  bool post_data();
  void post_gather();

  void listen();
  void read_farewells();
  void refuse_if_deserted();
  void say_farewell(std::string_view failure);

  bool started_mpi_ = false;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;

  std::optional<Exchange> exchange_;
  MPI_Request request_ = MPI_REQUEST_NULL;
  bool has_headers_ = false;
  std::size_t bytes_posted_ = 0;
  std::int64_t completed_ = 0;
  std::unique_ptr<std::byte[]> piece_to_send_;  // Null if sums are made in place.
  // By rank.
  std::vector<ExchangeHeader> headers_;
  std::vector<int> gathered_bytes_;
  std::vector<int> gathered_offsets_;

  Farewell incoming_;
  MPI_Request incoming_request_ = MPI_REQUEST_NULL;
  int farewells_read_ = 0;
  bool any_failed_ = false;
  std::optional<Farewell> first_to_leave_;
  std::optional<Farewell> outgoing_;
  std::vector<MPI_Request> outgoing_requests_;
};

}  // namespace kiln::mpi
