// The special functions that Eigen lacks, or that it does not finish for every argument.
#pragma once

namespace kiln::special {

double zeta(double x, double q);
double polygamma(double order, double x);
// NaN outside [0, 1].
double ndtri(double p);
double dawson(double x);
double exponential_integral(double x);
double fresnel_cos(double x);
double fresnel_sin(double x);
double spence(double x);

}  // namespace kiln::special
