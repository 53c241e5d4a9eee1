// Eigen's FFT does the work. It is fast only for the prime factors 2, 3 and 5: for any other it
// takes quadratic time, and writes to a buffer that threads would share. Bluestein's algorithm
// turns such a transform into a convolution, which can be padded to a length that suits Eigen. With
// the chirp c[k] = exp(-i pi k^2 / n),
//
//   X[k] = c[k] * sum over j of (x[j] c[j]) * conj(c[k - j])
#include "ops/extended/signal/fourier.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <unsupported/Eigen/FFT>

namespace kiln {
namespace {

// The least number from `least` on that has no prime factor but 2, 3 and 5.
std::int64_t next_fast_length(std::int64_t least) {
  std::int64_t best = 2 * least;
  for (std::int64_t fives = 1; fives < best; fives *= 5) {
    for (std::int64_t odd = fives; odd < best; odd *= 3) {
      std::int64_t length = odd;
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
  }
  return best;
}

// The length that Eigen transforms: `length` itself, or that of Bluestein's convolution.
std::int64_t padded_length(std::int64_t length) {
  return next_fast_length(length) == length ? length : next_fast_length((2 * length) - 1);
}

// exp(-2 pi i step / steps).
template <class T>
std::complex<T> root_of_unity(std::int64_t step, std::int64_t steps) {
  const double turns = static_cast<double>(step % steps) / static_cast<double>(steps);
  return std::complex<T>(std::polar(1.0, -2 * std::numbers::pi * turns));
}

}  // namespace

std::int64_t fourier_work_size(std::int64_t length) { return 2 * (length + padded_length(length)); }

double fourier_cost(std::int64_t length) {
  const auto size = static_cast<double>(length);
  return 5 * size * std::log2(size + 1);
}

template <class T>
class ComplexFourier<T>::Radices {
 public:
  explicit Radices(std::int64_t length) : length_(length) {
    // Eigen makes its tables in the first call, and only reads them in later ones.
    std::vector<Complex> zeros(2 * length);
    forward(zeros.data(), zeros.data() + length);
  }

  void forward(const Complex* in, Complex* out) {
    if (length_ == 1) {
      *out = *in;  // Eigen would crash.
    } else {
      fft_.fwd(out, in, length_);
    }
  }

 private:
  std::int64_t length_;
  Eigen::FFT<T> fft_;
};

template <class T>
ComplexFourier<T>::ComplexFourier(std::int64_t length)
    : length_(length), radices_(std::make_unique<Radices>(padded_length(length))) {
  const std::int64_t padded = padded_length(length);
  if (padded == length) return;
  chirp_.resize(length);
  std::vector<Complex> taps(padded);
  for (std::int64_t k = 0; k < length; ++k) {
    chirp_[k] = root_of_unity<T>(k * k, 2 * length);
    taps[k] = taps[(padded - k) % padded] = std::conj(chirp_[k]) / static_cast<T>(padded);
  }
  filter_.resize(padded);
  radices_->forward(taps.data(), filter_.data());
}

template <class T>
ComplexFourier<T>::~ComplexFourier() = default;

template <class T>
void ComplexFourier<T>::forward(const Complex* in, Complex* out, Complex* work) const {
  if (chirp_.empty()) return radices_->forward(in, out);
  const std::int64_t padded = std::ssize(filter_);
  Complex* spectrum = work + padded;
  for (std::int64_t k = 0; k < length_; ++k) work[k] = in[k] * chirp_[k];
  std::fill(work + length_, work + padded, Complex());
  radices_->forward(work, spectrum);
  for (std::int64_t k = 0; k < padded; ++k) spectrum[k] = std::conj(spectrum[k] * filter_[k]);
  radices_->forward(spectrum, work);
  for (std::int64_t k = 0; k < length_; ++k) out[k] = std::conj(work[k]) * chirp_[k];
}

// A signal of even length is taken as half as many complex numbers, with the even samples as their
// real parts and the odd ones as their imaginary parts. Symmetry then tells the two spectra apart.
template <class T>
RealFourier<T>::RealFourier(std::int64_t length)
    : length_(length), complex_(length % 2 == 0 ? length / 2 : length) {
  if (length % 2 != 0) return;
  twiddles_.resize(length / 2);
  for (std::int64_t k = 0; k < length / 2; ++k) {
    twiddles_[k] = Complex(0, -1) * root_of_unity<T>(k, length);
  }
}

template <class T>
void RealFourier<T>::forward(const T* samples, Complex* frequencies, Complex* work) const {
  const std::int64_t half = length_ / 2;
  Complex* spectrum = work + length_;
  if (twiddles_.empty()) {
    std::copy_n(samples, length_, work);
    complex_.forward(work, spectrum, spectrum + length_);
    std::copy_n(spectrum, half + 1, frequencies);
    frequencies[0].imag(0);  // Rounding must not give the mean a phase.
    return;
  }
  for (std::int64_t k = 0; k < half; ++k) work[k] = {samples[2 * k], samples[(2 * k) + 1]};
  complex_.forward(work, spectrum, spectrum + length_);
  frequencies[0] = spectrum[0].real() + spectrum[0].imag();
  frequencies[half] = spectrum[0].real() - spectrum[0].imag();
  for (std::int64_t k = 1; k < half; ++k) {
    const Complex mirror = std::conj(spectrum[half - k]);
    frequencies[k] = (spectrum[k] + mirror + ((spectrum[k] - mirror) * twiddles_[k])) / T{2};
  }
}

template <class T>
void RealFourier<T>::inverse(const Complex* frequencies, T* samples, Complex* work) const {
  const std::int64_t half = length_ / 2;
  const T first = frequencies[0].real();
  Complex* signal = work + length_;
  if (twiddles_.empty()) {
    work[0] = first;
    for (std::int64_t k = 1; k <= half; ++k) {
      work[k] = std::conj(frequencies[k]);
      work[length_ - k] = frequencies[k];
    }
    complex_.forward(work, signal, signal + length_);
    for (std::int64_t k = 0; k < length_; ++k) samples[k] = signal[k].real();
    return;
  }
  const T last = frequencies[half].real();
  work[0] = {first + last, last - first};
  for (std::int64_t k = 1; k < half; ++k) {
    const Complex own = std::conj(frequencies[k]);
    work[k] = own + frequencies[half - k] + ((own - frequencies[half - k]) * twiddles_[k]);
  }
  complex_.forward(work, signal, signal + length_);
  for (std::int64_t k = 0; k < half; ++k) {
    samples[2 * k] = signal[k].real();
    samples[(2 * k) + 1] = -signal[k].imag();
  }
}

template class ComplexFourier<float>;
template class ComplexFourier<double>;
template class RealFourier<float>;
template class RealFourier<double>;

}  // namespace kiln
