"""Student's t confidence interval for a mean, shared by training, reports and studies."""

__lazy_modules__ = ["scipy.special"]

from typing import NamedTuple

from scipy.special import stdtrit


class TInterval(NamedTuple):
    mean: float
    half_width: float

    @property
    def bounds(self) -> tuple[float, float]:
        return self.mean - self.half_width, self.mean + self.half_width


def compute_t_interval(mean: float, standard_error: float, degrees_of_freedom: float) -> TInterval:
    """Return the two-sided 95% t interval. With `standard_error=1`, its `half_width` is the critical value of t.

    The caller estimates `standard_error`, because the estimator depends on how its observations are clustered.
    """
    return TInterval(float(mean), float(stdtrit(degrees_of_freedom, 0.975) * standard_error))
