/// \file
/// Arrays of values: what a session is fed and what it returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "kiln/dtype.h"
#include "kiln/shape.h"

#pragma GCC visibility push(default)

namespace kiln {

class Buffer;

/// A counted reference to a tensor's memory. Only Kiln looks inside.
class BufferRef {
 public:
  /// No memory.
  BufferRef() = default;
  /// Takes over one reference to `buffer`.
  explicit BufferRef(Buffer* buffer) noexcept : buffer_(buffer) {}
  /// Shares the memory.
  BufferRef(const BufferRef& other) noexcept;
  /// Takes the memory.
  BufferRef(BufferRef&& other) noexcept : buffer_(std::exchange(other.buffer_, nullptr)) {}
  /// Shares or takes the memory.
  BufferRef& operator=(BufferRef other) noexcept {
    std::swap(buffer_, other.buffer_);
    return *this;
  }
  ~BufferRef() {
    if (buffer_ != nullptr) release();
  }

  /// The buffer, or null.
  Buffer* get() const noexcept { return buffer_; }

 private:
  void release() noexcept;

  Buffer* buffer_ = nullptr;
};

/// What a tensor can be made from: an Element, or a `std::string`.
template <class T>
concept ElementOrString = Element<T> || std::same_as<T, std::string>;

/// An Element that is nothing but its bytes, which is any but a string.
template <class T>
concept PlainElement = Element<T> && !std::same_as<T, std::string_view>;

/// A read-only range over a tensor's elements. It keeps them alive, so it may outlive the tensor.
template <class T>
class Values {
 public:
  using value_type = T;             ///< The element type.
  using iterator = const T*;        ///< Elements are contiguous.
  using const_iterator = const T*;  ///< The same as `iterator`.

  /// The first element.
  const T* data() const { return data_; }
  /// The number of elements.
  std::size_t size() const { return size_; }
  /// Whether there are no elements.
  bool empty() const { return size_ == 0; }
  /// The first element.
  const T* begin() const { return data_; }
  /// Past the last element.
  const T* end() const { return data_ + size_; }
  /// The element at `index` in row-major order. Unchecked, as in `std::span`.
  const T& operator[](std::size_t index) const { return data_[index]; }

 private:
  friend class Tensor;
  Values(BufferRef owner, const T* data, std::size_t size)
      : owner_(std::move(owner)), data_(data), size_(size) {}

  BufferRef owner_;
  const T* data_;
  std::size_t size_;
};

/// A dense, row-major array. It is a value: copies share memory until one of them is written, so a
/// tensor never changes behind its owner's back. Threads may read one tensor and use their own
/// copies freely. The one exception is a tensor that borrows your memory; see borrow().
///
/// A tensor of strings owns their characters, and is not written element by element: make it with
/// `Tensor::of<std::string>({2}, {"a", "b"})`, and read it with `values<std::string_view>()` or
/// `item<std::string>()`.
///
/// Asking for the wrong element type throws InvalidArgumentError; a size that cannot be allocated
/// throws ResourceExhaustedError.
class Tensor {
 public:
  /// No value: the dtype is kInvalid and there are no elements.
  Tensor() = default;
  /// A tensor of zeros, or of empty strings.
  Tensor(DType dtype, const Shape& shape);

  /// A copy of `values`, whose number must match `shape`.
  template <ElementOrString T>
  static Tensor of(const Shape& shape, std::span<const T> values) {
    if constexpr (kIsText<T>) {
      return from_strings(shape, values);
    } else {
      return from_bytes(kDTypeOf<T>, shape, std::as_bytes(values));
    }
  }
  /// A copy of `values`: `Tensor::of<float>({2, 2}, {0, 1, 5, 3})`.
  template <ElementOrString T>
  static Tensor of(const Shape& shape, std::initializer_list<T> values) {
    return of<T>(shape, std::span<const T>(values.begin(), values.size()));
  }
  /// A tensor of rank 0.
  template <ElementOrString T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }
  /// A string of rank 0.
  static Tensor scalar(const char* text) { return scalar<std::string_view>(text); }
  /// A tensor with `value` in every element.
  template <ElementOrString T>
  static Tensor full(const Shape& shape, T value) {
    if constexpr (kIsText<T>) {
      return filled_with_string(shape, value);
    } else {
      Tensor tensor(kDTypeOf<T>, shape);
      for (T& element : tensor.mutable_values<T>()) element = value;
      return tensor;
    }
  }
  /// A copy of `bytes`: elements in row-major order and the machine's byte order. Not for strings.
  static Tensor from_bytes(DType dtype, const Shape& shape, std::span<const std::byte> bytes);

  /// A tensor that reads `values` where they are, so that feeding it copies nothing. It and its
  /// copies show whatever the memory holds at the time, and must not be used once that is freed.
  ///
  /// Kiln never writes the memory, and refers to it only during a call that is given the tensor,
  /// while you must not change it. What outlives the call, such as a result, a variable or a
  /// constant, gets a copy.
  template <PlainElement T>
  static Tensor borrow(const Shape& shape, std::span<const T> values) {
    return borrow(kDTypeOf<T>, shape, std::as_bytes(values));
  }
  /// The same for bytes at any address. If that is no multiple of the element's size, as in a
  /// packed message, each run works on a copy.
  static Tensor borrow(DType dtype, const Shape& shape, std::span<const std::byte> bytes);

  /// A tensor that takes `values` over, without a copy. Nothing may change them from here on, and
  /// Kiln does not either. `deleter` is called once, also if this throws, on whichever thread lets
  /// go of the memory last. It must neither throw nor use a session.
  template <PlainElement T>
  static Tensor adopt(const Shape& shape, std::span<const T> values,
                      std::function<void()> deleter) {
    return adopt(kDTypeOf<T>, shape, std::as_bytes(values), std::move(deleter));
  }
  /// The same for bytes. If their address is no multiple of the element's size, they are copied.
  static Tensor adopt(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                      std::function<void()> deleter);

  /// A copy of rows that begin `stride_bytes` apart, as in an image whose rows are padded or a crop
  /// of one. A row is one index of the first dimension, so give an image as [height, width,
  /// channels], and add a batch dimension with reshaped(). `values` must reach the last row's end.
  template <PlainElement T>
  static Tensor from_rows(const Shape& shape, std::span<const T> values, std::size_t stride_bytes) {
    return from_rows(kDTypeOf<T>, shape, std::as_bytes(values), stride_bytes);
  }
  /// The same for bytes.
  static Tensor from_rows(DType dtype, const Shape& shape, std::span<const std::byte> bytes,
                          std::size_t stride_bytes);

  /// False for a default-constructed or moved-from tensor.
  bool has_value() const { return buffer_.get() != nullptr; }
  /// The type of the elements.
  DType dtype() const { return has_value() ? dtype_ : DType::kInvalid; }
  /// The sizes of the dimensions.
  const Shape& shape() const& { return shape_; }
  /// The sizes of the dimensions, as a copy that outlives a temporary tensor.
  Shape shape() const&& { return shape_; }
  /// The number of elements.
  std::int64_t num_elements() const { return has_value() ? elements_ : 0; }
  /// The bytes that the elements take, without the characters of strings.
  std::size_t byte_size() const {
    return static_cast<std::size_t>(num_elements()) * size_of(dtype_);
  }

  /// The elements, to read.
  template <Element T>
  Values<T> values() const {
    expect(kDTypeOf<T>);
    return {buffer_, static_cast<const T*>(data()), static_cast<std::size_t>(elements_)};
  }
  /// The elements, to write; copies them first if they are shared, borrowed or adopted. The span
  /// is good until this tensor is next copied, fed, assigned to or destroyed: call again to write
  /// again.
  template <Element T>
    requires(!std::same_as<T, std::string_view>)
  std::span<T> mutable_values() & {
    expect(kDTypeOf<T>);
    return {static_cast<T*>(mutable_data()), static_cast<std::size_t>(elements_)};
  }
  /// The only element. Throws unless there is exactly one. A string is copied, so that it may
  /// outlive the tensor: ask for `std::string`.
  template <ElementOrString T>
    requires(!std::same_as<T, std::string_view>)
  T item() const {
    expect_one_element();
    return T(values<std::conditional_t<kIsText<T>, std::string_view, T>>()[0]);
  }
  /// The first element's address, aligned to 64 bytes unless the memory is borrowed or adopted.
  /// Good while this tensor is left alone.
  const void* data() const;
  /// The first element's address, to write through, on the terms of mutable_values(). Not for
  /// strings.
  void* mutable_data() &;

  /// The same elements under another shape, without a copy. One size may be kAny.
  Tensor reshaped(const Shape& shape) const;
  /// The same numbers in another dtype. Floats are rounded to the nearest float; a conversion that
  /// would drop a fraction or an imaginary part, or overflow, throws InvalidArgumentError.
  Tensor converted(DType dtype) const;

  /// Whether dtype, shape and every element are equal. NaN equals NaN here.
  bool operator==(const Tensor& other) const;

 private:
  friend struct TensorAccess;
  template <class T>
  static constexpr bool kIsText = std::same_as<T, std::string> || std::same_as<T, std::string_view>;

  static Tensor from_strings(const Shape& shape, std::span<const std::string> strings);
  static Tensor from_strings(const Shape& shape, std::span<const std::string_view> strings);
  static Tensor filled_with_string(const Shape& shape, std::string_view text);
  void expect(DType dtype) const;
  void expect_one_element() const;

  BufferRef buffer_;
  DType dtype_ = DType::kInvalid;
  std::int64_t elements_ = 0;
  Shape shape_;
};

/// Prints the dtype, the shape and the elements; of a long dimension, only both ends.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace kiln

#pragma GCC visibility pop
