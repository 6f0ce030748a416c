#!/usr/bin/env python3
"""Prints the table of Redis commands, from what running servers say of themselves.

Usage: scripts/redis-commands.py HOST:PORT|SOCKET_PATH... > src/protocol/redis/commands.tsv

scripts/test-servers --update starts the servers and does this.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

FLAGS = ("readonly", "write", "blocking", "admin", "pubsub")
HEADER = """\
# Made by scripts/redis-commands.py from the COMMAND replies of real servers. Do not edit.
# name, arity, flags, keys. Keys are range:FIRST:LAST:STEP, where a negative LAST counts from the end;
# count:AT:STEP, where the argument AT says how many follow; or other, which takes code to find."""


def commands(address: str) -> Iterator[list[Any]]:
    host, _, port = address.rpartition(":")
    server = ["-s", address] if "/" in address else ["-h", host, "-p", port]
    reply = subprocess.check_output(["redis-cli", *server, "--json", "command"])
    for command in json.loads(reply):
        yield command
        yield from command[9]


def keys(spec: dict[str, Any]) -> str:
    begin, find = spec["begin_search"], spec["find_keys"]
    if begin["type"] != "index" or "not_key" in spec["flags"]:
        return "other"
    first, how = begin["spec"]["index"], find["spec"]
    if find["type"] == "range" and how["limit"] == 0:
        last = how["lastkey"] + (first if how["lastkey"] >= 0 else 0)
        return f"range:{first}:{last}:{how['keystep']}"
    if find["type"] == "keynum" and (how["keynumidx"], how["firstkey"]) == (0, 1):
        return f"count:{first}:{how['keystep']}"
    return "other"


def main(addresses: list[str]) -> None:
    versions: dict[str, list[list[Any]]] = {}
    for address in addresses:
        for command in commands(address):
            versions.setdefault(command[0].lower(), []).append(command)
    print(HEADER)
    for name, listed in sorted(versions.items()):
        # Where servers differ, the proxy lets through whatever any of them accepts.
        arities = {command[1] for command in listed}
        arity = arities.pop() if len(arities) == 1 else -min(map(abs, arities))
        flags = [flag for flag in FLAGS if any(flag in each[2] for each in listed)]
        if any("nondeterministic_output" in each[7] for each in listed):
            flags.append("random")
        specs = dict.fromkeys(keys(spec) for each in listed for spec in each[8])
        print(name, arity, ",".join(flags) or "-", ",".join(specs) or "-", sep="\t")


if __name__ == "__main__":
    main(sys.argv[1:])
