"""How numbers are brought to the size that networks are made for, and what would be lost on the way."""

from typing import NamedTuple

import numpy as np

_NOISE = 1e-12  # a smaller spread, over the mean, is float64's rounding
_LEAST_SPREAD, _LARGEST_SIZE = 0.1, 3  # of regression targets: standard deviation, and root mean square
_LARGEST_OFFSET = 0.05  # of their mean, in standard deviations
_FEWEST_STEPS = 256  # of float32, within a standard deviation
_FARTHEST_ZERO = 5  # standard deviations beyond a channel's range
_OTHER_SCALE = 10
_LEAST_RANGE = 0.01  # of a line of an image, over the standard deviation of all


class Scaling(NamedTuple):
    """A network sees ``(x - input_mean) / input_std``, and predicts ``its outputs * output_std + output_mean``."""

    input_mean: np.ndarray
    input_std: np.ndarray
    output_mean: np.ndarray = np.zeros(1, np.float32)  # these two have the precision of the targets
    output_std: np.ndarray = np.ones(1, np.float32)

    @property
    def output_dtype(self) -> np.dtype:
        """Float32 may hold whole targets exactly, and yet round the predictions between them."""
        blurs = _blurs_in_float32(self.output_mean, self.output_std).any()
        return np.dtype(np.float64) if blurs else self.output_mean.dtype


def _others(x: np.ndarray, axis: int = 1) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


def pool_statistics(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mean and standard deviation of each channel or feature. A constant one is left unscaled."""
    axes = _others(x)
    mean = x.mean(axes, dtype=np.float64, keepdims=True)
    squares = sum(np.square(part - mean).sum(axes, keepdims=True) for part in np.array_split(x, 1 + x.size // 2**22))
    std = np.sqrt(squares / (x.size / x.shape[1]))
    return mean[0], np.where(std > _NOISE * np.abs(mean), std, 1.0)[0]


def target_statistics(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A constant output takes the smallest scale of the others, or a network's noise on it could swamp them."""
    mean, std = pool_statistics(targets)
    varies = np.ptp(targets, 0) > 0
    return mean, np.where(varies, std, min(std[varies], default=1.0))


def about_one(targets: np.ndarray) -> bool:
    """Initial weights and learning rates are made for such targets. On others, a network diverges or learns little."""
    mean, std = target_statistics(targets)
    return bool((std >= _LEAST_SPREAD).all() and (np.hypot(mean, std) <= _LARGEST_SIZE).all())


def off_centre(targets: np.ndarray) -> bool:
    mean, std = target_statistics(targets)
    return bool((np.abs(mean) > _LARGEST_OFFSET * std).any())


def _blurs_in_float32(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    return _FEWEST_STEPS * np.spacing(np.abs(mean).astype(np.float32)) > std


def needs_float64(values: np.ndarray) -> bool:
    """Whether float32 would blur a channel or feature that lies far from 0, as timestamps do."""
    if np.can_cast(values.dtype, np.float32):
        return False
    coarse = values[:, _blurs_in_float32(*pool_statistics(values)).ravel()]
    return bool(((coarse != coarse.astype(np.float32)) & (coarse != coarse[:1])).any())


def far_from_zero(images: np.ndarray) -> bool:
    """Whether the zeros that augmentation pads with would swamp a channel of these, as with temperatures in kelvin."""
    nearest = np.clip(0, images.min(_others(images)), images.max(_others(images)))
    return bool(nearest.any() and (np.abs(nearest) > _FARTHEST_ZERO * pool_statistics(images)[1].ravel()).any())


def on_other_scales(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether nearly all examples of one set dwarf every example of the other, as when only one was divided by 255."""
    peaks = [np.maximum(x.max(_others(x, 0)), -x.min(_others(x, 0)).astype(float)) for x in (first, second)]
    return any(np.quantile(large, 0.1) > _OTHER_SCALE * small.max() for large, small in (peaks, peaks[::-1]))


def hides_a_channel(grey: np.ndarray) -> bool:
    """Whether these oblong images have a row or column that varies, but would vanish beside the others."""
    if grey.shape[2] == grey.shape[3]:
        return False
    ranges = np.concatenate([np.ptp(grey, _others(grey, axis)) for axis in (2, 3)])
    return bool(((ranges > 0) & (ranges < _LEAST_RANGE * pool_statistics(grey)[1].item())).any())
