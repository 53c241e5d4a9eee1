// What one element's arithmetic counts for in an op's cost, where an addition is 1.
#pragma once

namespace kiln {

inline constexpr double kMultiplyAddCost = 2;
inline constexpr double kTranscendentalCost = 10;  // Such as exp(), which is a short polynomial.

}  // namespace kiln
