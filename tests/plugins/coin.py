"""A plugin whose pace and failures the tests control, through files in the working folder."""

import os
import signal
import time
from pathlib import Path

import numpy as np

import sojourn as sj


class Coin(sj.Model):
    """The number of heads so far."""

    kind = "coin"

    p: float = 0.5

    @property
    def signature(self):
        return sj.Signature("discrete")

    def begin(self, streams):
        for _ in range(0, len(streams) - 1, 4096):  # Each block, but not a trial of one path.
            with Path("blocks.log").open("a") as log:
                print(os.getpid(), self.p, file=log)
            if Path("slow").exists():
                time.sleep(0.1)
            if Path(f"raise at {self.p}").exists():
                raise RuntimeError("the coin is lost")
            if Path(f"die at {self.p}").exists():
                os.kill(os.getpid(), signal.SIGKILL)
        return {"t": np.zeros(len(streams)), "X": np.zeros(len(streams))}

    def advance(self, state, streams, steps, watched):
        heads = np.cumsum([state["X"], *(streams.uniform(steps) < self.p)], axis=0)
        return {"t": state["t"] + np.arange(steps + 1)[:, None], "X": heads}
