"""What --record-attempts costs. docs/sandboxes.md has the command, which runs this in a guest."""

import statistics

from . import scene
from .meter import busy, settle
from .monitors import Picket
from .rows import FILE, FOLDER, HOME

COUNT = 5000
GUARDED = f"{HOME}/.aws/sso/cache/token.json"


def cost(worker: scene.Worker, job: str, path: str, drain: int = 0) -> float:
    def once() -> float:
        settle(1)
        start = busy()
        worker.do(job, COUNT, path)
        if drain:
            settle(drain)
        return (busy() - start) / COUNT

    return statistics.median(once() for _ in range(3))


def costs(picket: Picket, *options: str) -> dict[str, float]:
    with picket.session(*options) as member, scene.Worker() as outsider:
        return {
            "a system call, outside any session": cost(outsider, "calls", FILE) / 3,
            "a failed open, of a new name": cost(member, "miss-each", f"{FOLDER}/missing"),
            "a failed open, of the same name": cost(member, "miss", f"{FOLDER}/missing.c"),
            "a failed open, guarded": cost(member, "miss", GUARDED, drain=12),
        }


def main() -> None:
    scene.prepare(with_new_files=False)
    with Picket() as picket:
        before, during, after = costs(picket), costs(picket, "--record-attempts"), costs(picket)
        assert scene.run(scene.PICKET, "events", "--type", "attempt").count("\n") == 3 * COUNT
    for name, usual in before.items():
        print(f"{name}: {usual:,.0f}, {during[name] - usual:+,.0f} with the option", end="")
        print(f", {after[name] - usual:+,.0f} once that session has ended")


main()
