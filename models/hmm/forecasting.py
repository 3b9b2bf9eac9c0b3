"""What beliefs about a person imply: later measures, the drug's effect, and the time to the last state."""

import numpy as np
from scipy.special import ndtr, ndtri

from nigra.models.frames import Floats
from nigra.models.hmm.evidence import Readout
from nigra.models.hmm.outlook import Outlook
from nigra.models.hmm.parameters import Parameters

QUANTILES = {"median": 0.5, "lower": 0.025, "upper": 0.975}


def measure_quantiles(parameters: Parameters, readout: Readout, outlook: Outlook) -> Floats:
    """(rows, measures, quantiles) of a new observation: a mixture over the states and the candidate doses."""
    result = np.empty((len(outlook.counts), len(readout.centre), len(QUANTILES)))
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
        result[rows] = mixture_quantiles(weights, centres, variances.reshape(shape))
    return np.maximum(result, readout.least[:, None])


def response_quantiles(parameters: Parameters, readout: Readout, outlook: Outlook) -> Floats:
    """(rows, measures, quantiles) of the change that dose 1 makes: the state's effect plus the person's."""
    means = (parameters.drug_effects + outlook.means[:, :, 0]) @ readout.loadings.T
    return mixture_quantiles(outlook.probabilities, means, readout.variances(outlook.covariances[:, :, 0, 0]))


def mixture_quantiles(weights: Floats, means: Floats, variances: Floats) -> Floats:
    """The quantiles of normal mixtures given as (rows, components, measures), by bisection."""
    levels = np.array(list(QUANTILES.values()))
    means, scales = means[..., None], np.sqrt(variances)[..., None]
    each = means + scales * ndtri(levels)
    low, high = each.min(axis=1), each.max(axis=1)
    for _ in range(24):
        middle = (low + high) / 2
        short = np.einsum("rc,rcmq->rmq", weights, ndtr((middle[:, None] - means) / scales)) < levels
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    quantiles: Floats = (low + high) / 2
    return quantiles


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
