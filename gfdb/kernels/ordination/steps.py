"""Steps along the forces in a map. All arrays are flat float32."""

import numpy as np

from gfdb.kernels.arrays import Array
from gfdb.kernels.jit import kernel

MOMENTUM, MEMORY = np.float32(0.8), np.float32(0.98)
LONGEST_STEP, LEAST_GAIN = np.float32(5), np.float32(0.01)
NO_FORCE = np.float32(1e-12)


@kernel
def step_with_gains(
    positions: Array, pulls: Array, pushes: Array, share: np.float32, steps: Array, gains: Array
) -> None:
    """t-SNE's: a coordinate's gain rises while its force keeps its sign. Uses up the pulls."""
    for at in range(len(positions)):
        force, pulls[at] = pulls[at] + share * pushes[at], 0
        faster, slower = gains[at] + np.float32(0.2), gains[at] * np.float32(0.8) + LEAST_GAIN
        gains[at] = faster if force * steps[at] > 0 else slower
        step = MOMENTUM * steps[at] + gains[at] * force
        steps[at] = min(max(step, -LONGEST_STEP), LONGEST_STEP)
        positions[at] += steps[at]


@kernel
def step_by_adam(
    positions: Array, forces: Array, rate: np.float32, means: Array, squares: Array, moved: Array
) -> None:
    """The recent mean of a force, over the root of its mean square. Uses up the forces."""
    for at in range(len(positions)):
        force, forces[at] = forces[at], 0
        means[at] = force + MOMENTUM * (means[at] - force)
        squares[at] = force * force + MEMORY * (squares[at] - force * force) + NO_FORCE
        moved[at] = positions[at] + rate * means[at] / np.sqrt(squares[at])
