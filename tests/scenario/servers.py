"""Starting and stopping real servers, on a loopback address that is this run's own."""

import itertools
import os
import socket
import subprocess
import time

IP = f"127.77.{os.getpid() >> 8 & 255}.{os.getpid() & 255}"
PATIENCE_SECONDS = 120
# Below the range that outgoing connections draw from, so that a restart finds its port free.
ports = itertools.count(21000)


def wait_until(what, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.01)


class Server:
    """A program that listens on `port`."""

    def __init__(self, directory, name):
        self.directory, self.port = directory, next(ports)
        self.address = f"{IP}:{self.port}"
        self.log = directory / f"{name}-{self.port}.log"
        self.process = None

    def launch(self, command):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(f"{command[0]} listens", self.listens)

    def listens(self):
        if self.process.poll() is not None:
            raise RuntimeError(f"a server has exited:\n{self.log.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex((IP, self.port)) == 0

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


class Cache(Server):
    def __init__(self, directory, protocol):
        super().__init__(directory, protocol)
        self.protocol = protocol

    def start(self):
        if self.protocol == "redis":
            options = ["--bind", IP, "--port", self.port, "--protected-mode", "no"]
            self.launch(["redis-server", *options, "--save", ""])
        else:
            # Root must name a user, and for anyone else `-u` is ignored.
            options = ["-l", IP, "-p", self.port, "-U", "0", "-t", "2", "-u", "root"]
            self.launch(["memcached", *options])

    def flush(self):
        with socket.create_connection((IP, self.port), timeout=5) as connection:
            connection.sendall(
                b"FLUSHALL\r\n" if self.protocol == "redis" else b"flush_all\r\n"
            )
            assert b"OK" in connection.recv(64)
