"""Frames built with plain msgpack, and a receiver that remembers what it is given."""

import asyncio
import functools
import struct
from contextlib import asynccontextmanager
from pathlib import Path

import msgpack
import uvloop

from sidecar import counters
from sidecar.config.inputs import ForwardInput
from sidecar.config.section import convert
from sidecar.forward.buffer import FrameBuffer
from sidecar.inputs.listeners import Listeners
from sidecar.inputs.policy import Policy
from sidecar.inputs.session import Intake, Session

NOW = 1_800_000_000_000
SECONDS = 1_700_000_000


def event_time(seconds=SECONDS, nanoseconds=0):
    return msgpack.ExtType(0, struct.pack(">II", seconds, nanoseconds))


def pack(*values):
    """A lone surrogate such as \\udcff becomes that invalid byte."""
    return b"".join(msgpack.packb(value, unicode_errors="surrogateescape") for value in values)


def entries(records):
    return pack(*([event_time(), record] for record in records))


def counted(name, reason):
    return sum(n for labels, n in counters.totals.get(name, {}).items() if ("reason", reason) in labels)


class Recorder:
    def __init__(self):
        self.events = []
        self.receipts = []
        self.sizes = []
        self.held_acks = None

    @property
    def records(self):
        return [record for _, _, record in self.events]

    def receive(self, chunk, receipt):
        self.events += [(chunk.tag, time, record) for time, record in chunk.events(NOW)]
        self.receipts.append(receipt)
        self.sizes.append(chunk.count())

    def ack_when_durable(self, ack):
        if self.held_acks is None:
            ack.send()
        else:
            self.held_acks.append(ack.send)


def converse(data, step=None, receiver=None, **options):
    """Feed a session these bytes, `step` at a time. The receiver comes back, with `.replies`."""
    receiver = receiver or Recorder()
    receiver.replies = []
    buffer = FrameBuffer()
    policy = Policy(convert(options, ForwardInput), Path())
    steps = Session(
        Intake(receiver), policy, "192.0.2.7", buffer, receiver.replies.append, lambda: None
    ).steps()
    step = step or len(data) or 1
    for at in range(0, len(data), step):
        buffer.append(data[at : at + step])
        while next(steps):
            pass
        buffer.compact()
    return receiver


@asynccontextmanager
async def listening(base_dir=Path(), receiver=None, inherited=(), **options):
    """Yields the receiver, with `.listeners` and `.address`."""
    receiver = receiver or Recorder()
    receiver.listeners = Listeners(receiver, inherited)
    options = options if "path" in options else {"port": 0} | options
    await receiver.listeners.apply([convert(options, ForwardInput)], base_dir)
    receiver.address = receiver.listeners.addresses[0]
    try:
        yield receiver
    finally:
        await receiver.listeners.close()


async def until(condition, timeout=20):
    async with asyncio.timeout(timeout):
        while not condition():
            await asyncio.sleep(0.005)


def on_uvloop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        uvloop.run(asyncio.wait_for(test(*args, **kwargs), 60))

    return run
