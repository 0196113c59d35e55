"""What reading the gauges does to the 80 µs model's median: `gauges.py [ROUNDS]`.

Processes differ by more than the effect, so one worker runs short windows with the gauges on and off in turn.
A window this short is read at eight times the usual rate.
"""

import sys
from functools import partial

import anyio
import numpy as np

import harness
import orchestra
from orchestra._engine import loading, windows
from orchestra._engine.case import Case
from orchestra._engine.run import Run
from orchestra._protocol import spool
from orchestra._protocol.windows import Window
from orchestra._stats.ticks import TickSum

SAMPLES = harness.WORK / "samples"  # A histogram's buckets are as wide as the target.
WINDOW = Window(name="measuring", duration_s=0.28, spool=str(SAMPLES))


class NoGauges:
    def take(self):
        return {}

    async def watch(self, *arguments):
        pass


async def alternate(config, medians, rounds, run):
    async with Case(run, config) as case:
        await case.choose(timed=True)
        await loading.make_inputs(case)
        await loading.prepare(case)
        await windows.warm_up(case)
        sides, read = {"on": case.gauges, "off": NoGauges()}, 0
        for index in range(rounds):
            for name in list(sides)[:: -1 if index % 2 else 1]:
                case.gauges, ticks = sides[name], TickSum(["model"])
                await windows.drive(case, WINDOW, ticks.add)
                medians[name].append(float(np.median(np.concatenate(list(spool.read(SAMPLES))))))
                SAMPLES.unlink()
                read += bool(ticks.total.gauges)
        print(f"{read} of {rounds} windows with the gauges on gave readings")


def main(rounds="200"):
    config, medians = (
        orchestra.load_config(harness.matmul_model(), overrides={"threads": 1}),
        {"on": [], "off": []},
    )
    run = Run(orchestra.Result(), config.run)
    result = anyio.run(run.conduct, partial(alternate, config, medians, int(rounds)))
    assert len(medians["off"]) == int(rounds), result
    print(f"median with gauges over without: {harness.ratio(medians['on'], medians['off'])}")


if __name__ == "__main__":
    main(*sys.argv[1:])
