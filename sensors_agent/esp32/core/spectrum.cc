#include "spectrum.h"

#include <math.h>

namespace escnas {

bool Spectrum::set_up(uint32_t size, Region& memory) {
  size_ = size;
  sines_ = memory.take<float>(size + size / 4);
  work_ = memory.take<float>(size + 1);
  reversed_ = memory.take<uint16_t>(size / 4);
  if (!sines_ || !work_ || !reversed_) return false;
  for (uint32_t i = 0; i < size + size / 4; ++i) {
    sines_[i] = static_cast<float>(sin(2 * M_PI * i / size));
  }
  reversed_[0] = 0;
  for (uint32_t i = 1; i < size / 4; ++i) {
    reversed_[i] = static_cast<uint16_t>(reversed_[i / 2] / 2 | (i & 1) * (size / 8));
  }
  return true;
}

// Tapers, reorders and takes the first stage in one pass. Half a frame on, the taper is its mirror.
// Everything comes out twice too large.
void Spectrum::load(const float* __restrict frame) {
  const float* __restrict cosines = sines_ + size_ / 4;
  const float* __restrict later = frame + size_ / 2;
  for (uint32_t i = 0; i < size_ / 4; ++i) {
    float* __restrict pair = work_ + 4 * reversed_[i];
    for (uint32_t part = 0; part < 2; ++part) {
      const float sum = frame[2 * i + part] + later[2 * i + part];
      const float difference = frame[2 * i + part] - later[2 * i + part];
      pair[part] = sum - cosines[2 * i + part] * difference;
      pair[2 + part] = difference - cosines[2 * i + part] * sum;
    }
  }
}

void Spectrum::load(const float* __restrict frame, float mean, const float* __restrict taper) {
  const uint32_t half = size_ / 2;
  for (uint32_t i = 0; i < half / 2; ++i) {
    float* __restrict pair = work_ + 4 * reversed_[i];
    for (uint32_t part = 0; part < 2; ++part) {
      const uint32_t index = 2 * i + part;
      const float first = (frame[index] - mean) * taper[index];
      const float second = (frame[half + index] - mean) * taper[half + index];
      pair[part] = first + second, pair[2 + part] = first - second;
    }
  }
}

// Two stages at a time, which halves the loads and stores.
void Spectrum::transform() {
  float* const end = work_ + size_;
  uint32_t span = 4;  // floats in each transform so far
  for (; 4 * span <= size_; span *= 4) {
    for (uint32_t j = 0, turn = 0; j < span; j += 2, turn += size_ / (2 * span)) {
      const float c1 = cosine(turn), s1 = sine(turn), c2 = cosine(2 * turn), s2 = sine(2 * turn);
      const float c3 = cosine(3 * turn), s3 = sine(3 * turn);
      for (float* a = work_ + j; a < end; a += 4 * span) {
        float *b = a + span, *c = b + span, *d = c + span;
        const float br = b[0] * c2 + b[1] * s2, bi = b[1] * c2 - b[0] * s2;
        const float cr = c[0] * c1 + c[1] * s1, ci = c[1] * c1 - c[0] * s1;
        const float dr = d[0] * c3 + d[1] * s3, di = d[1] * c3 - d[0] * s3;
        const float pr = a[0] + br, pi = a[1] + bi, mr = a[0] - br, mi = a[1] - bi;
        const float qr = cr + dr, qi = ci + di, nr = cr - dr, ni = ci - di;
        a[0] = pr + qr, a[1] = pi + qi, c[0] = pr - qr, c[1] = pi - qi;
        b[0] = mr + ni, b[1] = mi - nr, d[0] = mr - ni, d[1] = mi + nr;
      }
    }
  }
  if (span == size_) return;
  for (uint32_t j = 0; j < span; j += 2) {
    float *a = work_ + j, *b = a + span;
    const float c = cosine(j), s = sine(j), ar = a[0], ai = a[1];
    const float br = b[0] * c + b[1] * s, bi = b[1] * c - b[0] * s;
    a[0] = ar + br, a[1] = ai + bi, b[0] = ar - br, b[1] = ai - bi;
  }
}

const float* Spectrum::power(const float* frame, float lowest[3]) {
  load(frame);
  return compute_power(lowest);
}

const float* Spectrum::power(const float* frame, float mean, const float* taper) {
  float unused[3];
  load(frame, mean, taper);
  return compute_power(unused);
}

const float* Spectrum::compute_power(float lowest[3]) {
  transform();
  // Parts the even samples' spectrum from the odd ones', which doubles everything again.
  const float first = 2 * (work_[0] + work_[1]), last = 2 * (work_[0] - work_[1]);
  float real = 0, imaginary = 0;
  for (uint32_t k = size_ / 4; k > 0; --k) {
    float *low = work_ + 2 * k, *high = work_ + size_ - 2 * k;
    const float er = low[0] + high[0], ei = low[1] - high[1];
    const float pr = low[1] + high[1], pi = high[0] - low[0], c = cosine(k), s = sine(k);
    const float tr = pr * c + pi * s, ti = pi * c - pr * s;
    real = er + tr, imaginary = ei + ti;
    *high = (er - tr) * (er - tr) + (ei - ti) * (ei - ti);
    *low = real * real + imaginary * imaginary;
  }
  lowest[0] = first, lowest[1] = real, lowest[2] = imaginary;
  work_[0] = first * first, work_[size_] = last * last;
  return work_;
}

}  // namespace escnas
