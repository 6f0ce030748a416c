"""Takes a Django site under load through the runbooks, and reports what its visitors saw."""

import argparse
import contextlib
import itertools
import signal
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from load import Event, Load
from proxies import HrwProxy, Twemproxy
from runbooks import STEPS, Operator

ROUNDS_PER_STEP = 2
KINDS = ("error", "stale", "lost")


@dataclass
class Result:
    events: list[Event]
    pages: int
    hits: int
    failed_requests: float
    """By the proxy's own count, which includes the memcached reads that it answers with a miss."""
    detected: float | None

    def of(self, kind):
        return [event for event in self.events if event.kind == kind]

    def __str__(self):
        return " / ".join(str(len(self.of(kind))) for kind in KINDS)


def run(proxy, cleans):
    results = {}
    with contextlib.ExitStack() as cleanup:
        operator = Operator(proxy, cleanup, cleans)
        load = cleanup.enter_context(Load(proxy.cache_settings()))
        load.wait_for_rounds(1)
        for name, step in STEPS.items():
            pages, hits = sum(load.pages), sum(load.hits)
            failed = proxy.failed_requests()
            step(operator)
            load.wait_for_rounds(ROUNDS_PER_STEP)
            result = results[name] = Result(
                load.take_events(),
                sum(load.pages) - pages,
                sum(load.hits) - hits,
                proxy.failed_requests() - failed,
                operator.detected,
            )
            title = f"{proxy.name}, {proxy.protocol}, {proxy.mode}, {name}"
            print(f"{title}: {result} in {result.pages} pages", file=sys.stderr)
    return results


def broken_promises(mode, step, result):
    """Yields what hrw-proxy must not have done in this step."""
    errors = result.of("error")
    if not result.hits:
        yield "no read found anything, so nothing was checked"
    if stale := result.of("stale"):
        yield f"{len(stale)} stale reads, such as {stale[0].detail}"
    if step in ("no change", "upgrade") and result.of("lost"):
        yield f"{len(result.of('lost'))} lost sessions"
    if mode == "pinned" and step in ("rolling restart", "frozen node"):
        return
    if step == "frozen node":
        errors = [error for error in errors if error.began > result.detected]
    elif result.failed_requests:
        yield f"the proxy counted {result.failed_requests:.0f} failed requests"
    if errors:
        yield f"{len(errors)} errors, such as {errors[0].detail}"


def print_tables(runs):
    for protocol, keys in itertools.groupby(runs, key=lambda key: key[0]):
        keys = list(keys)
        rows = [[protocol, *(f"{name}, {mode}" for _, mode, name in keys)]]
        rows.append(["---"] * len(rows[0]))
        rows += [[step, *(str(runs[key][step]) for key in keys)] for step in STEPS]
        pages = (sum(result.pages for result in runs[key].values()) for key in keys)
        rows.append(["pages in all", *(f"{count:,}" for count in pages)])
        print("", *(f"| {' | '.join(row)} |" for row in rows), sep="\n")


def main():
    parser = argparse.ArgumentParser("scripts/test-django", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="hrw-proxy")
    dimensions = {
        "protocol": ["redis", "memcached"],
        "mode": ["pinned", "bounded"],
        "proxy": [HrwProxy.name, Twemproxy.name],
    }
    for name, choices in dimensions.items():
        parser.add_argument(f"--{name}", choices=choices, help="only this one")
    parser.add_argument(
        "--no-prune",
        action="store_true",
        help="never prune or flush, to see the stale reads that this prevents",
    )
    options = parser.parse_args()
    # An exit, unlike the default action, stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    chosen = (
        [choice for choice in choices if vars(options)[name] in (None, choice)]
        for name, choices in dimensions.items()
    )
    runs, failures = {}, []
    for protocol, mode, name in itertools.product(*chosen):
        with tempfile.TemporaryDirectory() as directory:
            setup = (Path(directory), protocol, mode)
            is_ours = name == HrwProxy.name
            proxy = HrwProxy(*setup, options.binary) if is_ours else Twemproxy(*setup)
            results = runs[protocol, mode, name] = run(proxy, not options.no_prune)
            if not is_ours:
                continue
            broken = [
                f"{protocol}, {mode}, {step}: {problem}"
                for step, result in results.items()
                for problem in broken_promises(mode, step, result)
            ]
            if broken:
                print(proxy.log.read_text(), file=sys.stderr)
                failures += broken
    print("Errors / stale reads / lost sessions:")
    print_tables(runs)
    if failures:
        sys.exit("\n".join(["\nFAILED", *failures]))


if __name__ == "__main__":
    main()
