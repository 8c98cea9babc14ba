"""Times a workload on several systems in short turns.

A shared machine changes speed from one second to the next. In short turns, every system meets the
same changes. Each has its own process, which is stopped out of turn so that no thread spins.
"""

import json
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import PIPE
from typing import IO

from runners import Record

TURN_SECONDS = 0.1


class Player:
    """A process that waits for its turns in runners.take_turns, with a workload compiled."""

    def __init__(self, child: subprocess.Popen[str], errors: IO[str], workload: str) -> None:
        self.child, self.errors = child, errors
        self.start(workload)

    def start(self, workload: str) -> None:
        """Goes on to the workload of this name."""
        self.workload = workload
        self.steps: list[float] = []
        self.first_steps = self.ask(workload)

    def ask(self, request: str | float) -> Record:
        self.child.send_signal(signal.SIGCONT)
        print(json.dumps(request), file=self.child.stdin, flush=True)
        assert self.child.stdout
        for line in self.child.stdout:
            if line.startswith("{"):
                self.child.send_signal(signal.SIGSTOP)
                record: Record = json.loads(line)
                return record
        status = self.child.wait()
        self.errors.seek(0)
        place = f' at "{self.workload}"' if self.workload else ""
        sys.exit(f"{self.errors.read()}Failed{place} with status {status}: {self.child.args!r}")

    def take_turn(self, seconds: float) -> None:
        self.steps.append(self.ask(seconds)["step"])

    def record(self) -> Record:
        return self.first_steps | {"step": statistics.median(self.steps)}


@contextmanager
def start_player(
    words: list[str], environment: dict[str, str], workload: str = ""
) -> Iterator[Player]:
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            [*words, "--turns"], env=environment, stdin=PIPE, stdout=PIPE, stderr=errors, text=True
        ) as child,
    ):
        try:
            yield Player(child, errors, workload)
        finally:
            child.send_signal(signal.SIGCONT)  # so that it finds the end of its input


def play(players: list[Player], seconds: float, least_turns: int = 1) -> None:
    """Gives each player that much time in all."""
    turns = max(least_turns, round(seconds / TURN_SECONDS))
    for _ in range(turns):
        for player in players:
            player.take_turn(seconds / turns)
