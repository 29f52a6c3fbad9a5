from itertools import islice, product

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from darksignal_cli.methods.whitened.plausible import RELATIVE_VARIANCES, gibbs


@pytest.mark.parametrize("seed", range(3))
def test_the_draws_follow_the_posterior_summed_over_every_model(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(40, 9))
    columns[:, 1] += columns[:, 0]
    data = 0.35 * columns[:, 0] + rng.normal(size=40)
    odds, both = (0.5, 0.2), np.column_stack([data, columns])

    chances, means, squares, present = [], [], [], []
    for variances in product([0, *RELATIVE_VARIANCES], repeat=2):
        prior = np.diag(np.repeat(variances, [1, 8]))
        covariance = np.eye(40) + columns @ prior @ columns.T
        chance = np.prod([own / len(RELATIVE_VARIANCES) for own, v in zip(odds, variances, strict=True) if v])
        chances.append(chance * multivariate_normal.pdf(data, cov=covariance))
        gain = prior @ columns.T @ np.linalg.inv(covariance)
        means.append((gain @ data)[0])
        squares.append(means[-1] ** 2 + (prior - gain @ columns @ prior)[0, 0])
        present.append(np.greater(variances, 0))
    mean, square, shares = (np.average(each, axis=0, weights=chances) for each in (means, squares, present))

    draws = np.array(list(islice(gibbs(both.T @ both, [1, 8], odds, 1.0, rng), 4000)))
    assert np.mean(draws[:, :2] != 0, axis=0) == pytest.approx(shares, abs=0.04)
    assert (draws[:, 0].mean(), draws[:, 0].std()) == pytest.approx((mean, np.sqrt(square - mean**2)), abs=0.015)
