"""A sweep's cell as a stock Hydra application: simulate, and store the answer beside the exact
one."""

import json
import math
from pathlib import Path

import hydra
import numpy as np
from hydra.core.hydra_config import HydraConfig


@hydra.main(version_base="1.3")
def main(config):
    random, paths = np.random.default_rng(0), config.paths
    if config.kind == "poisson":
        hits = (random.exponential(1 / config.p, (paths, 20)).cumsum(axis=1) <= 3).sum(axis=1) == 1
        exact = 3 * config.p * math.exp(-3 * config.p)
    else:
        matrix, hits = np.array([[1 - config.p, config.p], [0.2, 0.8]]), np.zeros(paths, int)
        for _ in range(7):
            hits = 1 * (random.random(paths) < matrix[hits, 1])
        exact = np.linalg.matrix_power(matrix, 7)[0, 1]
    answer = {"estimate": hits.mean(), "exact": exact}
    Path(HydraConfig.get().runtime.output_dir, "answer.json").write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
