import asyncio
import gzip
import socket
import ssl
import subprocess
import sys

import pytest
import trustme
from fluent.sender import FluentSender

from sidecar.config.inputs import ForwardInput
from sidecar.inputs.policy import InputError
from tests.support.forward import SECONDS, Recorder, counted, entries, listening, on_uvloop, pack, until

ACK = pack({"ack": "c"})
FRAME = pack(["t", entries([{"n": 1}]), {"chunk": "c"}])


async def exchange(address, data, **how):
    """Send, hang up our side, and return all that comes back."""
    reader, writer = await asyncio.open_connection(*address, **how)
    writer.write(data)
    writer.write_eof()
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


@on_uvloop
async def test_fluent_logger_over_tcp_and_a_unix_socket(tmp_path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(tmp_path / "in.sock"))
    async with listening() as tcp, listening(tmp_path, path="in.sock") as unix:
        for got, host, port in ((tcp, *tcp.address), (unix, f"unix://{unix.address}", 0)):
            with FluentSender("app", host, port) as sender:
                await asyncio.to_thread(lambda: [sender.emit("x", {"n": n}) for n in range(3000)])
            await until(lambda: len(got.events) >= 3000)  # noqa: B023
            assert got.records == [{"n": n} for n in range(3000)]
    assert not (tmp_path / "in.sock").exists()


@on_uvloop
async def test_an_ack_waits_for_the_disk_even_after_the_sender_has_hung_up():
    async with listening() as got:
        got.held_acks = []
        reply = asyncio.create_task(exchange(got.address, FRAME))
        await until(lambda: got.held_acks)
        await asyncio.sleep(0.05)
        assert not reply.done()
        got.held_acks.pop()()
        assert await reply == ACK
        await until(lambda: not got.listeners.connection_count)


@on_uvloop
async def test_a_broken_frame_closes_only_its_connection_with_one_log_line(caplog):
    async with listening() as got:
        reader, writer = await asyncio.open_connection(*got.address)
        assert await exchange(got.address, b"") == b""
        assert await exchange(got.address, FRAME + b"\xc1") == ACK
        writer.write(FRAME)
        assert await reader.readexactly(len(ACK)) == ACK
        writer.close()
    [line] = caplog.messages
    assert "127.0.0.1 port" in line and "not valid msgpack" in line


@on_uvloop
async def test_a_chunk_that_cannot_be_stored_gets_no_ack():
    class Full(Recorder):
        def receive(self, chunk, receipt):
            raise OSError("no space")

    async with listening(receiver=Full()) as got:
        assert await exchange(got.address, FRAME) == b""


@on_uvloop
async def test_udp_heartbeats_are_answered():
    async with listening() as got:
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.settimeout(10)
            udp.sendto(b"\0", got.address)
            assert await asyncio.to_thread(udp.recv, 9) == b"\0"


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    return authority


@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize("pause", [False, True])
@on_uvloop
async def test_nothing_is_lost_when_a_sender_writes_and_leaves(tmp_path, authority, tls, pause):
    records = [{"n": n, "pad": "x" * 100} for n in range(3000)]

    def send(address):
        client = socket.create_connection(address)
        if tls:
            context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
            client = context.wrap_socket(client, server_hostname="127.0.0.1")
        with client:
            client.sendall(pack(*(["t", SECONDS, record] for record in records), ["t", entries(records)]))

    async with listening(tmp_path, tls={"cert_path": "server.pem"} if tls else None) as got:
        if pause:
            got.listeners.pause()
        sending = asyncio.create_task(asyncio.to_thread(send, got.address))
        if pause:
            await asyncio.sleep(0.2)
            assert got.records == []
            got.listeners.resume()
        await sending
        await until(lambda: got.events and not got.listeners.connection_count)
        assert got.records == records * 2


@on_uvloop
async def test_client_certificates(tmp_path, authority, caplog):
    async def reply(issuer):
        context = ssl.create_default_context(cafile=tmp_path / "ca.pem")
        if issuer:
            issuer.issue_cert("client.example").configure_cert(context)
        try:
            reader, writer = await asyncio.open_connection(*got.address, ssl=context)
            writer.write(FRAME)
            answer = await reader.read(99)
            writer.close()
        except OSError:
            return b""
        return answer

    async with listening(tmp_path, tls={"cert_path": "server.pem", "ca_path": "ca.pem"}) as got:
        assert await exchange(got.address, b"") == b""
        assert await reply(authority) == ACK
        assert caplog.messages == []
        assert await reply(None) == await reply(trustme.CA()) == b""
        assert ACK not in await exchange(got.address, FRAME)
        await until(lambda: not got.listeners.connection_count)
    assert len(got.records) == 1
    assert ["TLS handshake failed" in line for line in caplog.messages] == [True] * 3


@on_uvloop
async def test_allowed_networks():
    async with listening(allowed_networks=["127.0.0.1/32", "::1"]) as got:
        assert await exchange(got.address, FRAME) == ACK
    async with listening(allowed_networks=["192.0.2.0/24"]) as got:
        reader, writer = await asyncio.open_connection(*got.address)
        assert await reader.read() == b""
        writer.close()


@on_uvloop
async def test_records_without_the_handshake_are_refused():
    async with listening(shared_key="key") as got:
        assert b"sent no PING" in await exchange(got.address, FRAME)
        assert b"ack" not in await exchange(got.address, b'["t",1,{},{"chunk":"c"}]')
    assert got.records == []


@on_uvloop
async def test_limits_on_connections_and_half_sent_frames():
    before = [counted("closed_connections", reason) for reason in ("too_many_connections", "frame_timeout")]
    async with listening(max_connections=2, frame_timeout="100ms") as got:
        idle, stalled, extra = [await asyncio.open_connection(*got.address) for _ in range(3)]
        assert await extra[0].read() == b""
        stalled[1].write(FRAME[:-1])
        assert await stalled[0].read() == b""
        idle[1].write(FRAME)
        assert await idle[0].readexactly(len(ACK)) == ACK
        for _, writer in (idle, stalled, extra):
            writer.close()
    after = [counted("closed_connections", reason) for reason in ("too_many_connections", "frame_timeout")]
    assert after == [before[0] + 1, before[1] + 1]


@on_uvloop
async def test_senders_take_turns_when_the_buffer_budget_is_spent():
    class Watcher(Recorder):
        most = 0

        def receive(self, chunk, receipt):
            [listener] = self.listeners._listeners.values()
            self.budget = listener._budget
            self.most = max(self.most, self.budget.used)
            self.sizes.append(chunk.count())

    frame = pack(["t", entries([{"pad": "x" * 1000}] * 2000), {"chunk": "c"}])
    async with listening(receiver=Watcher(), buffer_size_limit="1m") as got:
        replies = await asyncio.gather(*(exchange(got.address, frame * 3) for _ in range(12)))
        assert replies == [ACK * 3] * 12
        assert got.most < 2**20 + 2 * len(frame)
        reader, writer = await asyncio.open_connection(*got.address)
        writer.write(frame)
        await reader.readexactly(len(ACK))
        await until(lambda: got.budget.used == 0)
        writer.close()


@on_uvloop
async def test_a_reload_keeps_connections_unless_their_input_changed(tmp_path):
    async with listening() as got:
        reader, writer = await asyncio.open_connection(*got.address)
        taken = ForwardInput(port=got.address[1])
        with pytest.raises(InputError, match=f"cannot listen on 127.0.0.1:{taken.port}: Address already"):
            await got.listeners.apply([ForwardInput(path="new.sock"), taken], tmp_path)
        assert not (tmp_path / "new.sock").exists()
        await got.listeners.apply([ForwardInput(port=0), ForwardInput(path="new.sock")], tmp_path)
        writer.write(FRAME)
        assert await reader.readexactly(len(ACK)) == ACK
        await got.listeners.apply([ForwardInput(port=0, allowed_networks=("192.0.2.0/24",))], tmp_path)
        assert await reader.read() == b""
        assert got.listeners.addresses == [got.address]
        writer.close()


@on_uvloop
async def test_an_inherited_socket_keeps_connections_across_a_restart():
    with socket.create_server(("127.0.0.1", 0)) as given:
        address = given.getsockname()
        for _ in range(2):
            early = socket.create_connection(address)
            early.sendall(FRAME)
            async with listening(inherited=[given], port=address[1]) as got:
                await until(lambda: got.records)
            early.close()


@on_uvloop
async def test_closing_reads_what_was_already_sent():
    async with listening() as got:
        with socket.create_connection(got.address) as client:
            client.sendall(pack(["t", SECONDS, {}]) * 1000)
    assert len(got.records) == 1000


@on_uvloop
async def test_a_large_frame_lets_the_loop_turn_between_its_slices():
    class Turns(Recorder):
        def receive(self, chunk, receipt):
            self.sizes.append(len(chunk.events(0)))
            self.receipts.append(len(turned))
            asyncio.get_running_loop().call_soon(turned.append, None)

    turned = []
    data = entries([{"pad": "x" * 200}]) * 150_000
    async with listening(receiver=Turns()) as got:
        assert await exchange(got.address, pack(["t", data, {"chunk": "c"}])) == ACK
    assert sum(got.sizes) == 150_000
    assert len(set(got.receipts)) > 2


def test_a_4_gb_gzip_bomb_is_refused_under_a_memory_cap(tmp_path):
    bomb = gzip.compress(bytes(2**24)) * 256
    (tmp_path / "bomb").write_bytes(pack(["t", bomb, {"compressed": "gzip"}]))
    program = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))\n"
        "from tests.support.forward import converse; converse(open(sys.argv[1], 'rb').read())"
    )
    root = __file__.rpartition("/tests/")[0]
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "bomb"], cwd=root, capture_output=True)
    assert b"ProtocolError: a frame inflates to over the limit" in done.stderr


@on_uvloop
async def test_a_reload_can_change_the_bind_of_a_port(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    async with listening(port=port) as got:
        await got.listeners.apply([ForwardInput(bind="localhost", port=port)], tmp_path)
        assert await exchange(got.address, FRAME) == ACK
        with socket.create_server(("127.0.0.2", port)), pytest.raises(InputError, match="already in use"):
            await got.listeners.apply([ForwardInput(bind="127.0.0.2", port=port)], tmp_path)
        assert await exchange(got.address, FRAME) == ACK
