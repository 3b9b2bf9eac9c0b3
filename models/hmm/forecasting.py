"""What beliefs about a person imply: later measures, the drug's effect, and the time to the last state."""

import math

import numpy as np
from scipy.special import ndtri

from nigra.models.compiled import kernel
from nigra.models.frames import Floats
from nigra.models.hmm.evidence import Readout
from nigra.models.hmm.outlook import Outlook
from nigra.models.hmm.parameters import Parameters

NEGLIGIBLE = 1e-12  # the weight of a component


def measure_quantiles(parameters: Parameters, readout: Readout, levels: Floats, outlook: Outlook) -> Floats:
    """(rows, measures, quantiles) of a new observation: a mixture over the states and the candidate doses."""
    result = np.empty((len(outlook.counts), len(readout.centre), len(levels)))
    for count in np.unique(outlook.counts):
        rows = outlook.counts == count
        doses = outlook.doses[np.repeat(rows, outlook.counts)].reshape(-1, count)
        design = parameters.design(doses.ravel()).reshape(*doses.shape, len(parameters.dose_powers))
        means = parameters.means + parameters.drug_effects * doses[..., None, None]
        means += np.einsum("rce,rkes->rcks", design, outlook.means[rows])
        personal = readout.variances(outlook.covariances[rows])
        variances = np.einsum("rce,rcf,rkefm->rckm", design, design, personal)
        variances += readout.variances(parameters.covariances) + readout.other_variance
        weights = np.tile(outlook.probabilities[rows] / count, count)
        shape = (*weights.shape, -1)
        centres = (readout.centre + means @ readout.loadings.T).reshape(shape)
        result[rows] = mixture_quantiles(weights, centres, variances.reshape(shape), levels)
    return np.maximum(result, readout.least[:, None])


def response_quantiles(
    parameters: Parameters, readout: Readout, dose_unit: float, levels: Floats, outlook: Outlook
) -> Floats:
    """(rows, measures, quantiles) of the change per unit of dose: the state's effect plus the person's."""
    means = (parameters.drug_effects + outlook.means[:, :, 0]) @ readout.loadings.T
    variances = readout.variances(outlook.covariances[:, :, 0, 0])
    return mixture_quantiles(outlook.probabilities, means, variances, levels) / dose_unit


def mixture_quantiles(weights: Floats, means: Floats, variances: Floats, levels: Floats) -> Floats:
    """(rows, measures, levels): the quantiles of normal mixtures given as (rows, components, measures)."""
    result = np.empty((len(means), means.shape[2], len(levels)))
    weights, means, scales = map(np.ascontiguousarray, (weights, means, np.sqrt(variances)))
    _solve(weights, means, scales, levels, ndtri(levels), result)
    return result


@kernel
def _solve(weights: Floats, means: Floats, scales: Floats, levels: Floats, scores: Floats, result: Floats) -> None:
    """Halley's method from the normal with the same moments, kept between the components' own quantiles."""
    for row, measure, slot in np.ndindex(result.shape):
        low, high, narrowest, mean, square = math.inf, -math.inf, math.inf, 0.0, 0.0
        for part in range(weights.shape[1]):
            scale, offset = scales[row, part, measure], means[row, part, measure] - means[row, 0, measure]
            own = means[row, part, measure] + scale * scores[slot]
            low, high, narrowest = min(low, own), max(high, own), min(narrowest, scale)
            mean, square = mean + weights[row, part] * offset, square + weights[row, part] * (offset**2 + scale**2)
        value = min(max(means[row, 0, measure] + mean + math.sqrt(max(square - mean**2, 0)) * scores[slot], low), high)
        for _ in range(60):
            excess, density, bend = -float(levels[slot]), 0.0, 0.0
            for part in range(weights.shape[1]):
                if weights[row, part] > NEGLIGIBLE:
                    weight: float = weights[row, part]
                    width = float(scales[row, part, measure]) * math.sqrt(2)
                    gap = (value - float(means[row, part, measure])) / width
                    excess += weight * math.erfc(-gap) / 2
                    height = weight * math.exp(-gap * gap) / width
                    density, bend = density + height, bend + height * gap / width
            low, high = (low, value) if excess > 0 else (value, high)
            move = excess * math.sqrt(math.pi) / density
            is_last = abs(move) < 1e-2 * narrowest  # the error after this step is about its cube
            move /= min(max(1 + move * bend / density, 0.5), 2)
            if is_last:
                value -= move
                break
            value = value - move if low < value - move < high else (low + high) / 2
        result[row, measure, slot] = value


def steps_to_terminal(transition: Floats, probabilities: Floats, level: float) -> Floats:
    """The fewest steps after which each row is in the last state with probability `level`, found bit by bit."""
    jumps = [transition]
    while jumps[-1][:, -1].min() < level:
        jumps.append(jumps[-1] @ jumps[-1])
    steps = (probabilities[:, -1] < level).astype(float)
    for bit, jump in reversed(list(enumerate(jumps))):
        ahead = probabilities @ jump
        short = ahead[:, -1] < level
        probabilities = np.where(short[:, None], ahead, probabilities)
        steps += short * 2.0**bit
    return steps
