import asyncio
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import msgpack
import msgspec
import pytest
import trustme

from sidecar.config.section import convert
from sidecar.outputs.contract import Context
from sidecar.outputs.parcels import result_parcel
from sidecar_plugins.forward import ForwardOutput
from tests.support.forward import SECONDS, Recorder, listening, on_uvloop, pack, until

TIME = SECONDS * 1000 + 250


def parcels(numbers, rows=1):
    made = {n: result_parcel("t", "q", TIME, [{"n": n, "row": row} for row in range(rows)]) for n in numbers}
    return [msgspec.structs.replace(parcel, sequence=n) for n, parcel in made.items()]


def numbers(receiver):
    return [record["n"] for record in receiver.records]


def at(receiver, **more):
    return {"port": receiver.address[1], **more}


@asynccontextmanager
async def sending(*servers, base_dir=Path(), origin="origin", **options):
    options = convert({"servers": servers, **options}, ForwardOutput.options_type)
    output = ForwardOutput(options, Context("out", origin, base_dir, base_dir))
    await output.open()
    try:
        yield output
    finally:
        await output.close()


@asynccontextmanager
async def plain_server(answer):
    """Reads with msgpack alone. `answer(frame)` gives the bytes to reply, or None to hang up."""

    async def serve(reader, writer):
        frames = msgpack.Unpacker()
        try:
            while data := await reader.read(65536):
                frames.feed(data)
                for frame in frames:
                    if (reply := answer(frame)) is None:
                        return
                    writer.write(reply)
        finally:
            writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield {"port": server.sockets[0].getsockname()[1]}


@pytest.mark.parametrize(
    "options", [{}, {"compress": "gzip"}, {"keepalive": False}, {"require_ack_response": False}]
)
@on_uvloop
async def test_rows_arrive_in_order(options):
    async with listening() as got, sending(at(got), **options) as output:
        assert await output.write(parcels(range(600))) == []
        await until(lambda: len(got.events) == 600)
        await output.write(parcels([600]))
        await until(lambda: len(got.events) == 601)
    assert got.events == [("t", TIME, {"n": n, "row": 0}) for n in range(601)]
    if options.get("require_ack_response", True):
        assert len({receipt.connection for receipt in got.receipts}) == (2 if "keepalive" in options else 1)


@on_uvloop
async def test_the_frame_is_spelt_as_both_receivers_need():
    frames = []

    def answer(frame):
        frames.append(frame)
        return pack({"ack": frame[2]["chunk"]})

    async with plain_server(answer) as server, sending(server, time_as_integer=True) as output:
        await output.write(parcels([5], rows=2))
    [(tag, entries, options)] = frames
    assert (tag, entries) == ("t", pack([SECONDS, {"n": 5, "row": 0}], [SECONDS, {"n": 5, "row": 1}]))
    assert (options["size"], type(options["chunk"]), len(options["chunk"])) == (2, str, 32)


@on_uvloop
async def test_chunk_ids_do_not_depend_on_how_writes_were_grouped():
    async def chunks(groups, origin):
        async with listening() as got, sending(at(got), origin=origin, chunk_limit_size=100) as output:
            for group in groups:
                await output.write(parcels(group, rows=10))
        return list(zip([receipt.id for receipt in got.receipts], got.sizes, strict=True))

    first = await chunks([[1, 2, 3]], "a")
    assert first == await chunks([[1], [2, 3]], "a")
    assert len(set(first)) == 6
    assert not set(first) & set(await chunks([[1, 2, 3]], "b"))


@on_uvloop
async def test_a_row_over_the_chunk_limit_is_refused_alone():
    rows = [{"n": 0}, {"n": 1, "pad": "x" * 200}, {"n": 2}]
    async with listening() as got, sending(at(got), chunk_limit_size=100) as output:
        [refusal] = await output.write([result_parcel("t", "q", TIME, rows)])
    assert (numbers(got), refusal.record) == ([0, 2], rows[1])
    assert "chunk_limit_size" in refusal.reason


@on_uvloop
async def test_weights_standby_and_recovery():
    async with listening() as heavy, listening() as light, listening() as spare, listening() as unused:
        servers = at(heavy, weight=90), at(light, weight=30), at(spare, standby=True), at(unused, weight=0)
        async with sending(*servers, recover_wait="10ms") as output:
            await output.write(parcels(range(100)))
            assert abs(len(heavy.events) - 75) <= 2
            assert spare.events == []
            await light.listeners.close()
            await output.write(parcels(range(100, 200)))
            assert spare.events
            async with listening(receiver=light, port=light.address[1]):
                await until(lambda: light.listeners.connection_count)
                await asyncio.sleep(0.05)
                await output.write(parcels(range(200, 300)))
    assert max(numbers(spare)) < 200 <= max(numbers(light))
    assert sorted(numbers(heavy) + numbers(light) + numbers(spare)) == list(range(300))
    assert unused.events == []


@on_uvloop
async def test_a_server_that_never_acks_is_left_for_another():
    async with (
        plain_server(lambda frame: b"") as mute,
        listening() as got,
        sending(mute, at(got, standby=True), ack_response_timeout="100ms", send_timeout="100ms") as output,
    ):
        await output.write(parcels(range(3)))
    assert numbers(got) == [0, 1, 2]


@on_uvloop
async def test_a_retry_leaves_out_what_was_acked():
    class Failing(Recorder):
        broken = True

        def receive(self, chunk, receipt):
            if self.broken and len(self.events) == 2:
                raise OSError
            super().receive(chunk, receipt)

    async with listening(receiver=Failing()) as got, sending(at(got)) as output:
        with pytest.raises(ConnectionError, match=f"127.0.0.1:{got.address[1]}"):
            await output.write(parcels(range(4)))
        got.broken = False
        await output.write(parcels(range(4)))
    assert numbers(got) == [0, 1, 2, 3]


@pytest.mark.parametrize("reply", [pack({"ack": "other"}), b"\xc1", pack({"ack": []}), None])
@on_uvloop
async def test_anything_but_the_right_ack_is_a_failure(reply):
    async with plain_server(lambda frame: reply) as server, sending(server) as output:
        with pytest.raises(ConnectionError):
            await output.write(parcels([0]))


@pytest.mark.parametrize(
    ("server", "options", "fault"),
    [
        ({}, {}, None),
        ({"shared_key": "wrong-secret"}, {}, "shared_key mismatch"),
        ({"password": "wrong-secret"}, {}, "username/password mismatch"),
        ({"username": "nobody", "password": ""}, {}, "username/password mismatch"),
        ({"username": "", "password": None}, {"shared_key": None}, "asks for a shared_key"),
        ({}, {"self_hostname": "receiver"}, "our own self_hostname"),
        ({"name": "other.example"}, {}, "CERTIFICATE_VERIFY_FAILED"),
        ({"name": "other.example"}, {"tls_verify_hostname": False}, None),
        ({}, {"tls_cert_path": None}, "CERTIFICATE_VERIFY_FAILED"),
        ({}, {"tls_cert_path": None, "tls_insecure_mode": True}, None),
        ({}, {"tls_client_cert_path": None}, "127.0.0.1"),
    ],
)
@on_uvloop
async def test_tls_shared_key_and_users(tmp_path, caplog, server, options, fault):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "both.pem")
    user = {"username": "ana", "password": "password-secret"}
    tls = {"cert_path": "both.pem", "ca_path": "ca.pem"}
    usual = {"transport": "tls", "tls_cert_path": "ca.pem", "tls_client_cert_path": "both.pem"}
    async with (
        listening(tmp_path, shared_key="key-secret", self_hostname="receiver", users=[user], tls=tls) as got,
        sending(
            at(got, **user | server), base_dir=tmp_path, **usual | {"shared_key": "key-secret"} | options
        ) as out,
    ):
        if fault is None:
            await out.write(parcels([0]))
        else:
            with pytest.raises(ConnectionError, match=fault) as raised:
                await out.write(parcels([0]))
            assert "-secret" not in f"{raised.value} {caplog.text} {out.options}"
    assert numbers(got) == ([] if fault else [0])


@on_uvloop
async def test_two_sidecars_on_one_machine_can_share_a_key():
    async with listening(shared_key="key") as got, sending(at(got), shared_key="key") as output:
        await output.write(parcels([0]))
    assert numbers(got) == [0]


@on_uvloop
async def test_every_server_is_named_when_all_are_down():
    with socket.socket() as one, socket.socket() as two:
        for closed in (one, two):
            closed.bind(("127.0.0.1", 0))
        ports = [closed.getsockname()[1] for closed in (one, two)]
        async with sending({"port": ports[0]}, {"port": ports[1], "standby": True}) as output:
            for _ in range(2):
                with pytest.raises(ConnectionError, match=f"{ports[0]}.*refused.*{ports[1]}.*refused"):
                    await output.write(parcels([0]))


@pytest.mark.parametrize(
    ("options", "fault"),
    [
        ({"servers": []}, "needs one"),
        ({"servers": [{"standby": True}]}, "needs one"),
        ({"servers": [{"username": "ana"}]}, "need a shared_key"),
        ({"servers": [{}], "tls_cert_path": "ca.pem"}, "transport: tls"),
    ],
)
def test_options_that_would_be_ignored_are_refused(options, fault):
    with pytest.raises(msgspec.ValidationError, match=fault):
        convert(options, ForwardOutput.options_type)
