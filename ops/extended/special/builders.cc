// The builders of the elementwise special functions.
#include "kiln/ops/special.h"
#include "ops/math/elementwise.h"

namespace kiln::ops {

Output lgamma(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Lgamma", {&x}, options, where);
}

Output digamma(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Digamma", {&x}, options, where);
}

Output polygamma(const Operand& a, const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Polygamma", {&a, &x}, options, where);
}

Output zeta(const Operand& x, const Operand& q, const OpOptions& options, Location where) {
  return add_elementwise("Zeta", {&x, &q}, options, where);
}

Output igamma(const Operand& a, const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Igamma", {&a, &x}, options, where);
}

Output igammac(const Operand& a, const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Igammac", {&a, &x}, options, where);
}

Output betainc(const Operand& a, const Operand& b, const Operand& x, const OpOptions& options,
               Location where) {
  return add_elementwise("Betainc", {&a, &b, &x}, options, where);
}

Output erfinv(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Erfinv", {&x}, options, where);
}

Output ndtri(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Ndtri", {&x}, options, where);
}

Output bessel_i0(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselI0", {&x}, options, where);
}

Output bessel_i0e(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselI0e", {&x}, options, where);
}

Output bessel_i1(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselI1", {&x}, options, where);
}

Output bessel_i1e(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselI1e", {&x}, options, where);
}

Output bessel_j0(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselJ0", {&x}, options, where);
}

Output bessel_j1(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselJ1", {&x}, options, where);
}

Output bessel_k0(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselK0", {&x}, options, where);
}

Output bessel_k0e(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselK0e", {&x}, options, where);
}

Output bessel_k1(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselK1", {&x}, options, where);
}

Output bessel_k1e(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselK1e", {&x}, options, where);
}

Output bessel_y0(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselY0", {&x}, options, where);
}

Output bessel_y1(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("BesselY1", {&x}, options, where);
}

Output dawsn(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Dawsn", {&x}, options, where);
}

Output expint(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Expint", {&x}, options, where);
}

Output fresnel_cos(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("FresnelCos", {&x}, options, where);
}

Output fresnel_sin(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("FresnelSin", {&x}, options, where);
}

Output spence(const Operand& x, const OpOptions& options, Location where) {
  return add_elementwise("Spence", {&x}, options, where);
}

Output nextafter(const Operand& x1, const Operand& x2, const OpOptions& options, Location where) {
  return add_elementwise("NextAfter", {&x1, &x2}, options, where);
}

}  // namespace kiln::ops
