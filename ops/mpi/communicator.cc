#include "ops/mpi/communicator.h"

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "runtime/base/check.h"

namespace kiln::mpi {
namespace {

constexpr int kFarewellTag = 0;
// A dead rank never takes its farewell.
constexpr std::chrono::seconds kFarewellPatience(1);
constexpr std::chrono::milliseconds kFarewellNap(1);

void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw FailedPreconditionError(cat(call, " failed: ", text.data()));
}

bool has_completed(MPI_Request& request) {
  int done = 0;
  check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
  return done != 0;
}

bool is_mpi_started() {
  int started = 0;
  MPI_Initialized(&started);
  return started != 0;
}

MPI_Datatype datatype_of(DType dtype) {
  if (dtype == DType::kFloat32) return MPI_FLOAT;
  if (dtype == DType::kFloat64) return MPI_DOUBLE;
  return dtype == DType::kInt32 ? MPI_INT32_T : MPI_INT64_T;
}

}  // namespace

// Without a launcher, MPI would start a daemon and open ports, only to make a job of one.
bool Communicator::is_wanted() {
  constexpr std::array kSetByLaunchers = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK",
                                          "ALPS_APP_PE"};
  return is_mpi_started() || std::ranges::any_of(kSetByLaunchers, [](const char* name) {
           return std::getenv(name) != nullptr;
         });
}

Communicator::Communicator() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (finalized != 0) {
    throw FailedPreconditionError(
        "MPI has been finalized, and cannot start again. Keep one mpi::Job for the whole program.");
  }
  int thread_support = 0;
  if (is_mpi_started()) {
    check_mpi(MPI_Query_thread(&thread_support), "MPI_Query_thread");
  } else {
    check_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_support),
              "MPI_Init_thread");
    started_mpi_ = true;
    check_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN),
              "MPI_Comm_set_errhandler");
  }
  if (thread_support < MPI_THREAD_SERIALIZED) {
    throw FailedPreconditionError("kiln::mpi needs MPI to be started with MPI_THREAD_SERIALIZED");
  }
  check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &comm_), "MPI_Comm_dup");
  check_mpi(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check_mpi(MPI_Comm_rank(comm_, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(comm_, &size_), "MPI_Comm_size");
  // Open MPI sums in place along a tree. From four ranks on it has a method that moves less data,
  // but that needs two buffers.
  if (size_ >= 4) piece_to_send_ = std::make_unique_for_overwrite<std::byte[]>(kLargestPiece);
  headers_.resize(size_);
  gathered_bytes_.resize(size_);
  gathered_offsets_.resize(size_);
  outgoing_requests_.resize(size_, MPI_REQUEST_NULL);
  listen();
}

void Communicator::begin(const Exchange& exchange) {
  exchange_ = exchange;
  exchange_->header.bytes = exchange.sent.byte_size();
  has_headers_ = false;
  bytes_posted_ = 0;
  check_mpi(MPI_Iallgather(&exchange_->header, sizeof(ExchangeHeader), MPI_BYTE, headers_.data(),
                           sizeof(ExchangeHeader), MPI_BYTE, comm_, &request_),
            "MPI_Iallgather");
}

bool Communicator::advance() {
  refuse_if_deserted();
  while (has_completed(request_)) {
    ++completed_;
    if (!std::exchange(has_headers_, true)) compare_headers();
    if (post_data()) continue;
    double total_weight = 0;
    for (const ExchangeHeader& header : headers_) total_weight += header.weight;
    finish_mean(*exchange_, total_weight);
    exchange_.reset();
    return true;
  }
  return false;
}

void Communicator::compare_headers() const {
  for (int rank = 1; rank < size_; ++rank) {
    if (headers_[rank].identity == headers_[0].identity) continue;
    throw FailedPreconditionError(
        cat("the ranks are out of step: rank 0 is at ", headers_[0].label.data(), ", but rank ",
            rank, " is at ", headers_[rank].label.data(),
            ". All must run the same all-reduces in the same order, on tensors of one shape."));
  }
}

bool Communicator::post_data() {
  const Exchange& exchange = *exchange_;
  const std::size_t left = exchange.received.byte_size() - bytes_posted_;
  if (left == 0) return false;
  if (exchange.kind == Exchange::Kind::kGather) {
    post_gather();
    bytes_posted_ += left;
    return true;
  }
  const std::size_t bytes = std::min(left, kLargestPiece);
  std::byte* received = shared_elements(exchange.received) + bytes_posted_;
  if (exchange.kind == Exchange::Kind::kBroadcast) {
    check_mpi(
        MPI_Ibcast(received, static_cast<int>(bytes), MPI_BYTE, exchange.root, comm_, &request_),
        "MPI_Ibcast");
  } else {
    const void* sent =
        piece_to_send_ ? std::memcpy(piece_to_send_.get(), received, bytes) : MPI_IN_PLACE;
    const DType dtype = exchange.received.dtype();
    check_mpi(MPI_Iallreduce(sent, received, static_cast<int>(bytes / size_of(dtype)),
                             datatype_of(dtype), MPI_SUM, comm_, &request_),
              "MPI_Iallreduce");
  }
  bytes_posted_ += bytes;
  return true;
}

void Communicator::post_gather() {
  const Exchange& exchange = *exchange_;
  std::uint64_t total = 0;
  for (int rank = 0; rank < size_; ++rank) {
    gathered_offsets_[rank] = static_cast<int>(total);
    gathered_bytes_[rank] = static_cast<int>(headers_[rank].bytes);
    total += headers_[rank].bytes;
  }
  if (total > INT_MAX || total != exchange.received.byte_size()) {
    throw FailedPreconditionError(cat(exchange.header.label.data(), " gathers ", total,
                                      " bytes, but has room for ", exchange.received.byte_size(),
                                      ", and MPI's limit is 2 GiB"));
  }
  check_mpi(MPI_Iallgatherv(exchange.sent.data(), gathered_bytes_[rank_], MPI_BYTE,
                            shared_elements(exchange.received), gathered_bytes_.data(),
                            gathered_offsets_.data(), MPI_BYTE, comm_, &request_),
            "MPI_Iallgatherv");
}

void Communicator::listen() {
  if (farewells_read_ == size_ - 1) return;
  check_mpi(MPI_Irecv(&incoming_, sizeof(Farewell), MPI_BYTE, MPI_ANY_SOURCE, kFarewellTag, comm_,
                      &incoming_request_),
            "MPI_Irecv");
}

void Communicator::read_farewells() {
  while (incoming_request_ != MPI_REQUEST_NULL && has_completed(incoming_request_)) {
    ++farewells_read_;
    any_failed_ |= incoming_.failure[0] != '\0';
    if (!first_to_leave_ || incoming_.completed < first_to_leave_->completed) {
      first_to_leave_ = incoming_;
    }
    listen();
  }
}

void Communicator::refuse_if_deserted() {
  read_farewells();
  if (!first_to_leave_ || completed_ < first_to_leave_->completed) return;
  const Farewell& left = *first_to_leave_;
  throw FailedPreconditionError(left.failure[0] != '\0'
                                    ? cat("rank ", left.rank, " has failed: ", left.failure.data())
                                    : cat("rank ", left.rank, " has ended, but rank ", rank_,
                                          " needs it for ", exchange_->header.label.data(),
                                          ". All ranks must take the same number of steps."));
}

void Communicator::say_farewell(std::string_view failure) {
  if (outgoing_) return;
  Farewell& farewell = outgoing_.emplace(Farewell{.completed = completed_, .rank = rank_});
  failure.copy(farewell.failure.data(), farewell.failure.size() - 1);
  for (int rank = 0; rank < size_; ++rank) {
    if (rank == rank_) continue;
    // A rank that cannot be reached is no reason not to tell the rest.
    any_failed_ |= MPI_Isend(&farewell, sizeof(Farewell), MPI_BYTE, rank, kFarewellTag, comm_,
                             &outgoing_requests_[rank]) != MPI_SUCCESS;
  }
}

void Communicator::announce_failure(std::string_view reason) noexcept {
  say_farewell(reason);
  const auto deadline = std::chrono::steady_clock::now() + kFarewellPatience;
  int sent = 0;
  while (MPI_Testall(size_, outgoing_requests_.data(), &sent, MPI_STATUSES_IGNORE) == MPI_SUCCESS &&
         sent == 0 && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(kFarewellNap);
  }
}

// There is no time limit, since another rank may go on alone for long, as to evaluate or export.
bool Communicator::leave() noexcept try {
  say_farewell({});
  for (read_farewells(); !any_failed_ && farewells_read_ < size_ - 1; read_farewells()) {
    std::this_thread::sleep_for(kFarewellNap);
  }
  if (any_failed_) return false;
  check_mpi(MPI_Waitall(size_, outgoing_requests_.data(), MPI_STATUSES_IGNORE), "MPI_Waitall");
  check_mpi(MPI_Comm_free(&comm_), "MPI_Comm_free");
  if (started_mpi_) check_mpi(MPI_Finalize(), "MPI_Finalize");
  return true;
} catch (const std::exception&) {
  return false;  // The launcher reports a rank that exits without finalizing.
}

}  // namespace kiln::mpi
