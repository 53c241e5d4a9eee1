// The discrete Fourier transform of one line of numbers. An object holds the tables for one length.
// It is made in prepare, and then serves any number of threads without allocating.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <vector>

namespace kiln {

// Eigen indexes its tables with an int, and a transform may need four times its own length.
inline constexpr std::int64_t kMaxFourierLength = std::int64_t{1} << 27;

// Enough complex numbers for the `work` of either transform below.
std::int64_t fourier_work_size(std::int64_t length);

// Roughly the arithmetic operations, or the cycles, of one transform.
double fourier_cost(std::int64_t length);

// For float and double. The length is at least 1.
template <class T>
class ComplexFourier {
 public:
  using Complex = std::complex<T>;

  explicit ComplexFourier(std::int64_t length);
  ~ComplexFourier();

  // The three arrays must not overlap. For the inverse, conjugate before and after.
  void forward(const Complex* in, Complex* out, Complex* work) const;

 private:
  class Radices;

  std::int64_t length_;
  std::unique_ptr<Radices> radices_;
  // Both are empty unless the length needs Bluestein's algorithm.
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
};

// Between `length` real samples and the first length / 2 + 1 frequencies.
template <class T>
class RealFourier {
 public:
  using Complex = std::complex<T>;

  explicit RealFourier(std::int64_t length);

  void forward(const T* samples, Complex* frequencies, Complex* work) const;
  // Does not divide by the length. Ignores the imaginary parts that a real signal cannot have.
  void inverse(const Complex* frequencies, T* samples, Complex* work) const;

 private:
  std::int64_t length_;
  ComplexFourier<T> complex_;      // Of half the length, if that is even.
  std::vector<Complex> twiddles_;  // Empty if it is odd.
};

}  // namespace kiln
