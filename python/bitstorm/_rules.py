"""A user's own rule: a function that says which trials are Unsafe, given their golden and their faulty outputs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._fingerprint import fingerprint
from ._native import UsageError, Watch


class Rule:
    """Calls a user's `function` for the native code, and keeps what the caller must hear of afterwards."""

    def __init__(self, function: object, watch: Watch) -> None:
        if not callable(function):
            raise UsageError(f"rule must be a function of the golden and the faulty outputs, not {function!r}")
        self.function: Callable[..., Any] = function
        self.watch = watch
        #: The setting by which results know the function.
        self.name = f"{getattr(function, '__name__', type(function).__name__).strip('<>')}@{fingerprint(function)}"
        #: What the function raised, if it has.
        self.failure: BaseException | None = None
        self.passes_non_finite = False

    def judge(self, golden: bytearray, faulty: bytearray, trials: int) -> bytes | None:
        """A byte for each trial, which is 1 if it is Unsafe. `None` stops the command."""
        try:
            arrays = [np.frombuffer(outputs, np.float32).reshape(trials, -1) for outputs in (golden, faulty)]
            is_finite = np.isfinite(arrays[1])
            # Faults make NaN and overflow all the time, so NumPy's warnings of them would tell the user nothing.
            with np.errstate(all="ignore"):
                verdicts = np.asarray(self.function(*arrays))
            if verdicts.shape != (trials,) or verdicts.dtype != bool:
                raise UsageError(
                    f"rule must return a bool for each trial, in the shape {(trials,)}, and has returned "
                    f"{verdicts.dtype} in the shape {verdicts.shape}; reduce over the outputs, as with .any(axis=1)"
                )
            if not self.passes_non_finite and not is_finite.all():
                self.passes_non_finite = not is_finite[~verdicts].all()
            return verdicts.tobytes()
        except BaseException as error:
            self.failure = error
            self.watch.stop()
            return None

    def warnings(self) -> list[str]:
        warning = (
            "the rule has called trials Safe whose outputs are not finite. Every comparison with NaN is false, so "
            "write ~(difference <= limit) and not difference > limit, unless that is meant"
        )
        return [warning] * self.passes_non_finite
