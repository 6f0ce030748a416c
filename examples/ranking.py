#!/usr/bin/env python3
"""The ranking of docs/placement.md, checked against the golden vectors.

Needs the xxhash package (python3-xxhash on Debian). Usage: ranking.py [VECTORS.json]
"""

import json
import math
import sys
from pathlib import Path

import xxhash

MASK = (1 << 64) - 1
BACKEND_SEED, TIER_SEED = 1, 2

Weights = dict[str, float]


def score(key: bytes, name: str, weight: float, seed: int) -> float:
    z = xxhash.xxh3_64_intdigest(key) ^ xxhash.xxh3_64_intdigest(name.encode(), seed)
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    z = z ^ z >> 31
    return -weight / math.log(((z >> 12) + 0.5) / 2**52)


def rank(key: bytes, weights: Weights, seed: int = BACKEND_SEED) -> list[str]:
    """Names, best first. The first is the key's home."""
    return sorted(weights, key=lambda n: (-score(key, n, weights[n], seed), n.encode()))


def rank_tiered(key: bytes, tiers: Weights, members: dict[str, Weights]) -> list[str]:
    best_first = rank(key, tiers, TIER_SEED)
    return [name for tier in best_first for name in rank(key, members.get(tier, {}))]


def main() -> None:
    default = Path(__file__).parent.parent / "tests/placement/vectors.json"
    path = Path(sys.argv[1]) if len(sys.argv) > 1 else default
    count = 0
    for fleet in json.loads(path.read_bytes()):
        weights = {b["name"]: b["weight"] for b in fleet["backends"]}
        tiers = {t["name"]: t["weight"] for t in fleet["tiers"]}
        members: dict[str, Weights] = {}
        for b in fleet["backends"]:
            members.setdefault(b.get("tier", ""), {})[b["name"]] = b["weight"]
        for vector in fleet["vectors"]:
            key = bytes.fromhex(vector["key_hex"])
            names = rank_tiered(key, tiers, members) if tiers else rank(key, weights)
            top = score(key, names[0], weights[names[0]], BACKEND_SEED)
            close = math.isclose(top, vector["home_score"], rel_tol=1e-12)
            if names != vector["ranking"] or not close:
                sys.exit(f"{fleet['name']}: key {key!r} gives {names} and {top}")
            count += 1
    print(f"{count} vectors reproduced")


if __name__ == "__main__":
    main()
