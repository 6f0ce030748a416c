"""The two proxies, and what an operator does to each. A fleet maps names to caches."""

import http.client
import json
import shutil
import signal
import subprocess
import time
from types import MappingProxyType

from servers import IP, Server, ports, wait_until


class Proxy(Server):
    redis_options = None

    def __init__(self, directory, protocol, mode):
        super().__init__(directory, self.name)
        self.protocol, self.mode = protocol, mode
        self.admin_port = next(ports)

    def cache_settings(self):
        if self.protocol == "memcached":
            return {"BACKEND": "shop.Memcached", "LOCATION": self.address}
        return {
            "BACKEND": "shop.Redis",
            "LOCATION": f"redis://{self.address}",
            "OPTIONS": dict(self.redis_options or {}),
        }


class HrwProxy(Proxy):
    """With default settings."""

    name = "hrw-proxy"

    def __init__(self, directory, protocol, mode, built):
        super().__init__(directory, protocol, mode)
        self.built, self.binary = built, directory / "hrw-proxy"
        self.config, self.next = directory / "config.toml", directory / "next.toml"
        self.failed_before_upgrade = 0

    def write(self, path, fleet, draining=None):
        backends = "".join(
            f'{{ name = "{name}", address = "{cache.address}", '
            f"drain = {json.dumps(name == draining)} }},\n"
            for name, cache in fleet.items()
        )
        path.write_text(f"""
            listener = [{{ address = "{self.address}", pool = "cache", key = "request" }}]
            admin = {{ address = "{IP}:{self.admin_port}" }}
            [pool.cache]
            protocol = "{self.protocol}"
            mode = "{self.mode}"
            backends = [{backends}]
        """)

    def install(self):
        shutil.copy(self.built, self.directory / "draft")
        (self.directory / "draft").replace(self.binary)

    def start(self, fleet):
        self.install()
        self.write(self.config, fleet)
        self.launch([self.binary, "run", "--config", self.config])

    def get(self, path):
        connection = http.client.HTTPConnection(IP, self.admin_port, timeout=30)
        try:
            connection.request("GET", path)
            return connection.getresponse().read().decode()
        finally:
            connection.close()

    def backend(self, name):
        backends = json.loads(self.get("/status"))["pools"][0]["backends"]
        return next(backend for backend in backends if backend["name"] == name)

    def metric(self, start):
        lines = self.get("/metrics").splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(start))

    def command(self, *words):
        words = [self.binary, *words, "--config", self.config]
        done = subprocess.run(words, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{words} failed:\n{done.stderr}")

    def clean_before(self, old, new):
        self.write(self.next, new)
        self.command("prune", "--next", self.next, "--delete")

    def clean_after(self):
        self.command("prune", "--delete")

    def change(self, fleet, draining=None):
        reloads = 'hrw_config_reloads_total{result="success"}'
        before = self.metric(reloads)
        self.write(self.next, fleet, draining)
        self.next.replace(self.config)
        self.signal(signal.SIGHUP)
        wait_until("it has reloaded", lambda: self.metric(reloads) > before)

    def drain(self, fleet, name):
        if self.mode == "bounded":
            self.change(fleet, draining=name)
            wait_until(f"{name} is covered", lambda: self.backend(name)["covered"])

    def undrain(self, fleet, name):
        wait_until(f"{name} is up", lambda: self.backend(name)["up"])
        if self.mode == "bounded":
            self.change(fleet)

    def wait_for_return(self, name):
        def serves():
            backend = self.backend(name)
            return backend["up"] and not backend["covered"]

        wait_until(f"{name} serves its keys again", serves)

    def wait_for_detection(self, name):
        wait_until(f"{name} is down", lambda: not self.backend(name)["up"])
        return time.monotonic()

    def upgrade(self, fleet):
        self.install()
        self.command("check")
        self.failed_before_upgrade = self.failed_requests()
        self.signal(signal.SIGUSR2)
        wait_until("it has upgraded", lambda: " upgraded: " in self.log.read_text())
        assert self.binary.samefile(f"/proc/{self.process.pid}/exe")

    def failed_requests(self):
        """An upgrade starts the counters afresh."""
        now = self.metric("hrw_pool_failed_requests_total{")
        return self.failed_before_upgrade + now


class Twemproxy(Proxy):
    """Set up as its recommendation.md says. Ejecting hosts is its nearest thing to bounded mode."""

    name = "twemproxy"
    # It hangs up on HELLO and on CLIENT SETINFO.
    redis_options = MappingProxyType({"protocol": 2, "driver_info": None})
    retry_seconds = 30

    def start(self, fleet):
        config = self.directory / "nutcracker.yml"
        servers = "".join(
            f"    - {cache.address}:1 {name}\n" for name, cache in fleet.items()
        )
        config.write_text(
            "cache:\n"
            f"  listen: {self.address}\n"
            f"  redis: {json.dumps(self.protocol == 'redis')}\n"
            # Its usual fnv1a_64 puts keys that differ only at their end on one cache.
            "  hash: md5\n"
            "  distribution: ketama\n"
            "  preconnect: true\n"
            "  server_connections: 1\n"
            "  timeout: 400\n"
            f"  auto_eject_hosts: {json.dumps(self.mode == 'bounded')}\n"
            "  server_failure_limit: 3\n"
            f"  server_retry_timeout: {self.retry_seconds * 1000}\n"
            f"  servers:\n{servers}"
        )
        self.launch(["nutcracker", "-c", config, "-a", IP, "-s", self.admin_port])

    def clean_before(self, old, new):
        """Flushes the caches that gain keys, which is the only way to be rid of their strays."""
        for name, cache in new.items():
            if old.get(name) is not cache or old.keys() - new.keys():
                cache.flush()

    def clean_after(self):
        pass

    def change(self, fleet):
        """It can neither reload nor share its port with a successor."""
        self.stop()
        self.start(fleet)

    upgrade = change

    def drain(self, fleet, name):
        pass

    undrain = drain

    def wait_for_return(self, name):
        # It does not say which hosts are ejected, and takes one back only by the clock.
        if self.mode == "bounded":
            time.sleep(self.retry_seconds)

    def wait_for_detection(self, name):
        return None

    def failed_requests(self):
        return 0
