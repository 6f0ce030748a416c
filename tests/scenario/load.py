"""Visitors who use the site from several processes, and check every answer.

Each product has one editor, who gives it ever higher versions. So a version lower than one whose write
had succeeded before the read began is stale, whatever the timing. A session counts its visits likewise.
"""

import itertools
import json
import multiprocessing
import random
import threading
import time
from dataclasses import dataclass

import shop
from django.test import RequestFactory
from servers import wait_until

PROCESSES = 4
THREADS = 4
LANES = PROCESSES * THREADS
USERS_PER_LANE = 25
USERS = PRODUCTS = LANES * USERS_PER_LANE
PRODUCTS_PER_PAGE = 5
SECONDS_PER_VISIT = 0.1
LONGEST_RUN_SECONDS = 900


@dataclass
class Event:
    kind: str
    """One of "error", "stale" and "lost"."""
    began: float
    """When the page was asked for, by the monotonic clock, which processes share."""
    detail: str


@dataclass
class User:
    cookie: str | None = None
    visits: int = 0


class Load:
    def __init__(self, cache_settings):
        context = multiprocessing.get_context("fork")
        self.written = context.RawArray("q", PRODUCTS)
        self.visits = context.RawArray("q", LANES)
        self.pages = context.RawArray("q", LANES)
        self.hits = context.RawArray("q", LANES)
        self.events = context.Queue()
        self.reported = context.RawArray("q", LANES)
        self.collected = 0
        self.processes = [
            context.Process(target=self.work, args=(cache_settings, n), daemon=True)
            for n in range(PROCESSES)
        ]

    def __enter__(self):
        for process in self.processes:
            process.start()
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.join()

    def work(self, cache_settings, number):
        site = shop.application(cache_settings, keeps_connections=number % 2 == 0)
        for index in range(number * THREADS, (number + 1) * THREADS):
            threading.Thread(target=Lane(self, site, index).run).start()

    def wait_for_rounds(self, rounds):
        """Waits until every user has come, and every product been edited, that many more times."""
        goals = [visits + rounds * USERS_PER_LANE + 1 for visits in self.visits]
        wait_until(
            "every user has visited",
            lambda: all(now >= goal for now, goal in zip(self.visits, goals)),
        )

    def take_events(self):
        count = sum(self.reported) - self.collected
        self.collected += count
        return [self.events.get(timeout=60) for _ in range(count)]


class Lane:
    """One thread of the site, with its own users and products."""

    def __init__(self, load, site, index):
        self.load, self.site, self.index = load, site, index
        self.random = random.Random(index)
        self.users = [User() for _ in range(USERS_PER_LANE)]
        self.popularity = list(
            itertools.accumulate(1 / rank for rank in range(1, PRODUCTS + 1))
        )
        self.began = 0.0

    def run(self):
        deadline = time.monotonic() + LONGEST_RUN_SECONDS
        time.sleep(SECONDS_PER_VISIT * self.index / LANES)
        for turn in itertools.count():
            next_visit = time.monotonic() + SECONDS_PER_VISIT
            if next_visit > deadline or not multiprocessing.parent_process().is_alive():
                return
            place = turn % USERS_PER_LANE
            user = self.users[place]
            if user.cookie:
                self.browse(user)
            if not user.cookie:
                self.log_in(user)
            self.edit(place * LANES + self.index, version=turn + 1)
            self.load.visits[self.index] += 1
            time.sleep(max(0, next_visit - time.monotonic()))

    def report(self, kind, detail):
        self.load.events.put(Event(kind, self.began, detail))
        self.load.reported[self.index] += 1

    def get(self, page, query=None, cookie=None):
        headers = {"Cookie": f"sessionid={cookie}"} if cookie else {}
        request = RequestFactory().get(page, query, headers=headers)
        shop.current.error, self.began = None, time.monotonic()
        response = self.site(request.environ, lambda *_: None)
        response.close()
        self.load.pages[self.index] += 1
        if shop.current.error or response.status_code >= 500:
            self.report("error", f"{page}: {shop.current.error!r}")
        return response

    def log_in(self, user):
        response = self.get("/login")
        if response.status_code == 200:
            user.cookie, user.visits = response.cookies["sessionid"].value, 0

    def browse(self, user):
        products = self.random.choices(
            range(PRODUCTS), cum_weights=self.popularity, k=PRODUCTS_PER_PAGE
        )
        floors = {f"product:{number}": self.load.written[number] for number in products}
        response = self.get("/browse", {"product": products}, user.cookie)
        # Django answers 400 if the session vanishes between its loading and its saving.
        if response.status_code in (400, 401):
            self.report("lost", user.cookie)
            user.cookie = None
        elif response.status_code == 200:
            page = json.loads(response.content)
            if page["visits"] <= user.visits:
                self.report("stale", f"visit {page['visits']} after {user.visits}")
            user.visits = page["visits"]
            self.load.hits[self.index] += len(page["products"])
            for key, version in page["products"].items():
                if version < floors[key]:
                    self.report("stale", f"{key} at {version} after {floors[key]}")

    def edit(self, product, version):
        query = {"product": product}
        if self.random.random() >= 0.25:
            query["version"] = version
        if self.get("/edit", query).status_code == 200:
            self.load.written[product] = version
