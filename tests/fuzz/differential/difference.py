"""Says how two arrays differ."""
import numpy as np

SMALLEST_NORMAL = 1.2e-38  # Kernels may flush what is below it to zero.


def difference(got, want, tolerance):
    """None if they agree. The tolerance is relative to each value plus the root mean square."""
    if got.shape != want.shape:
        return f"shape {got.shape}, want {want.shape}"
    wrong = got != want
    if want.dtype.kind == "f":
        exact, finite = want.astype("f8"), np.isfinite(want)
        with np.errstate(all="ignore"):
            typical = np.sqrt(np.mean(exact[finite] ** 2)) if finite.any() else 0
            close = abs(got - exact) <= tolerance * (abs(exact) + typical) + SMALLEST_NORMAL
        wrong = np.where(finite, ~close, wrong & ~(np.isnan(got) & np.isnan(want)))
    if not wrong.any():
        return None
    first = np.flatnonzero(wrong)[0]
    return (f"{wrong.sum()} of {want.size} differ; "
            f"[{first}] is {got.flat[first]}, want {want.flat[first]}")
