"""The steps of docs/runbooks.md, for either proxy."""

import signal
import time

from servers import Cache

IN_FLIGHT_SECONDS = 1
RESTART_SECONDS = 1
FROZEN_SECONDS = 12


def retire(cache):
    time.sleep(IN_FLIGHT_SECONDS)
    cache.stop()


class Operator:
    def __init__(self, proxy, cleanup, cleans):
        """`cleanup` is an ExitStack. Unless `cleans`, nothing is ever pruned or flushed."""
        self.proxy, self.cleanup, self.cleans = proxy, cleanup, cleans
        self.fleet = {name: self.new_cache() for name in "abcd"}
        self.previous = None
        self.detected = None
        cleanup.callback(proxy.stop)
        proxy.start(self.fleet)

    def new_cache(self):
        cache = Cache(self.proxy.directory, self.proxy.protocol)
        self.cleanup.callback(cache.stop)
        cache.start()
        return cache

    def change_to(self, fleet, cleans_after):
        if self.cleans:
            self.proxy.clean_before(self.fleet, fleet)
        self.proxy.change(fleet)
        if self.cleans and cleans_after:
            self.proxy.clean_after()
        self.previous, self.fleet = self.fleet, fleet

    def do_nothing(self):
        pass

    def add_a_node(self):
        self.change_to({**self.fleet, "e": self.new_cache()}, cleans_after=True)

    def roll_back(self):
        self.change_to(self.previous, cleans_after=True)

    def remove_a_node(self):
        others = {name: cache for name, cache in self.fleet.items() if name != "d"}
        self.change_to(others, cleans_after=False)
        retire(self.previous["d"])

    def replace_a_node(self):
        self.change_to({**self.fleet, "c": self.new_cache()}, cleans_after=False)
        retire(self.previous["c"])

    def rolling_restart(self):
        for name, cache in self.fleet.items():
            self.proxy.drain(self.fleet, name)
            retire(cache)
            time.sleep(RESTART_SECONDS)
            cache.start()
            self.proxy.undrain(self.fleet, name)
            self.proxy.wait_for_return(name)

    def frozen_node(self):
        thaw = time.monotonic() + FROZEN_SECONDS
        self.fleet["b"].signal(signal.SIGSTOP)
        self.detected = self.proxy.wait_for_detection("b")
        time.sleep(max(0, thaw - time.monotonic()))
        self.fleet["b"].signal(signal.SIGCONT)
        self.proxy.wait_for_return("b")

    def upgrade(self):
        self.proxy.upgrade(self.fleet)


STEPS = {
    "no change": Operator.do_nothing,
    "add a node": Operator.add_a_node,
    "roll back": Operator.roll_back,
    "remove a node": Operator.remove_a_node,
    "replace a node": Operator.replace_a_node,
    "rolling restart": Operator.rolling_restart,
    "frozen node": Operator.frozen_node,
    "upgrade": Operator.upgrade,
}
