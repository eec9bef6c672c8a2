// The Fourier transform of many short real frames, one in each lane of a vector.
#include <nanobind/stl/complex.h>

#include <cmath>
#include <complex>
#include <vector>

#include "cpu/vectors.h"
#include "module.h"

namespace feedline::audio {
namespace {

constexpr size_t kLanes = 8;
using Floats = cpu::VectorOf<float, 4 * kLanes>::Type;
using Complex = std::complex<float>;

struct alignas(sizeof(Floats)) Points {
  Floats real, imag;
};

// A real frame is read as half as many complex points, whose transform is then taken apart.
class Transform {
 public:
  explicit Transform(size_t length) : half_(length / 2), turns_(half_), reversed_(half_) {
    require(length >= 2 && length <= 1 << 20 && !(length & (length - 1)), "bad length");
    for (size_t i = 0; i < half_; ++i) {
      turns_[i] = Complex(std::polar(1.0, -M_PI * i / half_));
      if (i) reversed_[i] = reversed_[i / 2] / 2 + i % 2 * (half_ / 2);
    }
  }

  void run(nb::ndarray<const float, nb::ndim<3>, nb::device::cpu> frames, Array<const float> window,
           Array<Complex, 2> out) const {
    const size_t each = frames.shape(1), count = frames.shape(0) * each;
    const size_t size = std::min(frames.shape(2), 2 * half_);
    require(!count || size < 2 || frames.stride(2) == 1, "a frame must be contiguous");
    require(window.size() >= size && out.shape(0) == count && out.shape(1) == half_ + 1,
            "the window or the output does not fit");
    const ReleaseIf release(count * half_ >= 4096);
    std::vector<Points> points(half_ + 1);
    for (size_t first = 0; first < count; first += kLanes) {
      const size_t lanes = std::min(kLanes, count - first);
      const float* from[kLanes];
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const size_t row = first + std::min(lane, lanes - 1);
        from[lane] = frames.data() + int64_t(row / each) * frames.stride(0) +
                     int64_t(row % each) * frames.stride(1);
      }
      cpu::vectorized([&] {
        read(from, window.data(), size, points.data());
        butterflies(points.data());
        take_apart(points.data());
        for (size_t lane = 0; lane < lanes; ++lane) {
          Complex* const to = out.data() + (first + lane) * (half_ + 1);
          for (size_t k = 0; k <= half_; ++k) to[k] = {points[k].real[lane], points[k].imag[lane]};
        }
      });
    }
  }

 private:
  void read(const float* const* from, const float* window, size_t size, Points* points) const {
    const auto sample = [&](size_t i, Floats& to) {
      to = i < size ? Floats{from[0][i], from[1][i], from[2][i], from[3][i],
                             from[4][i], from[5][i], from[6][i], from[7][i]} *
                          window[i]
                    : Floats{};
    };
    for (size_t i = 0; i < half_; ++i) {
      Points& point = points[reversed_[i]];
      sample(2 * i, point.real), sample(2 * i + 1, point.imag);
    }
  }

  void butterflies(Points* points) const {
    const size_t half = half_;
    for (size_t span = 1; span < half; span *= 2) {
      for (size_t k = 0; k < span; ++k) {
        const Complex turn = turns_[k * (half / span)];
        const float cosine = turn.real(), sine = turn.imag();
        for (size_t at = k; at < half; at += 2 * span) {
          Points &a = points[at], &b = points[at + span];
          const Floats real = b.real * cosine - b.imag * sine, a_real = a.real;
          const Floats imag = b.real * sine + b.imag * cosine, a_imag = a.imag;
          a.real = a_real + real, a.imag = a_imag + imag;
          b.real = a_real - real, b.imag = a_imag - imag;
        }
      }
    }
  }

  // Points k and half - k hold the transforms of the even and of the odd samples.
  void take_apart(Points* points) const {
    points[half_] = points[0];
    for (size_t k = 0; 2 * k <= half_; ++k) {
      Points &a = points[k], &b = points[half_ - k];
      const float cosine = turns_[k].real(), sine = turns_[k].imag();
      const Floats even_real = (a.real + b.real) * 0.5f, even_imag = (a.imag - b.imag) * 0.5f;
      const Floats odd_real = (a.imag + b.imag) * 0.5f, odd_imag = (b.real - a.real) * 0.5f;
      const Floats real = odd_real * cosine - odd_imag * sine;
      const Floats imag = odd_real * sine + odd_imag * cosine;
      b.real = even_real - real, b.imag = imag - even_imag;
      a.real = even_real + real, a.imag = imag + even_imag;
    }
  }

  size_t half_;
  std::vector<Complex> turns_;
  std::vector<uint32_t> reversed_;
};

Submodule submodule("audio", [](nb::module_& module) {
  nb::class_<Transform>(module, "Transform")
      .def(nb::init<size_t>())
      .def("run", &Transform::run, "frames"_a, "window"_a, "out"_a.noconvert());
});

}  // namespace
}  // namespace feedline::audio
