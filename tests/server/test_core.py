"""The server inside a test's own loop, as the API uses it."""

import asyncio
import time
from functools import partial

import pytest
from msgspec.structs import replace

from sidecar.config.load import load_config
from sidecar.config.schema import Query
from sidecar.inputs.receiver import Ack, Receipt
from sidecar.records.chunk import Chunk
from sidecar.server import ledger
from sidecar.server.additions import Additions
from sidecar.server.core import Server
from sidecar.store.frames import FrameWriter
from tests.support.server import free_port, packed_frame

PAIRS = Additions(queries={"pairs": Query(sql="SELECT sum(v) AS total FROM www.win:length_batch(2)")})


@pytest.fixture
def serve(tmp_path):
    """Runs `await scenario(server)` between a start and a stop."""

    def run(scenario, config="", *, checkpoint=True, inputs="[]"):
        async def main():
            (tmp_path / "sidecar.yaml").write_text(f"inputs: {inputs}\napi: {{}}\n{config}")
            server = Server(load_config(tmp_path / "sidecar.yaml"))
            await server.start()
            try:
                return await asyncio.wait_for(scenario(server), 20)
            finally:
                if not checkpoint:
                    server.checkpoints.finish = lambda patience: asyncio.sleep(0)
                await server.stop()

        return asyncio.run(main())

    return run


def send(server, *values):
    server.receive_to("www", Chunk.of_events("www", [(0, {"v": value}) for value in values]))


async def totals(server, *, drain):
    return [row["total"] for _, row in (await server.fetch(["pairs"], drain=drain)).get("pairs", [])]


@pytest.mark.parametrize("checkpoint", [True, False])
def test_added_queries_and_unfetched_rows_outlast_reloads_and_restarts(serve, checkpoint):
    async def first(server):
        server.set_additions(PAIRS)
        send(server, 1, 2)
        assert await totals(server, drain=True) == [3]
        send(server, 10, 20, 100)
        await server.reload(server.loaded)
        assert await totals(server, drain=False) == [30]

    async def second(server):
        send(server, 200)
        return server.additions, await totals(server, drain=True)

    serve(first, checkpoint=checkpoint)
    assert serve(second) == (PAIRS, [30, 300])


def test_additions_that_cannot_run_change_nothing_and_suspended_ones_do_not_run(serve):
    async def scenario(server):
        server.set_additions(PAIRS)
        send(server, 1)
        with pytest.raises(ValueError, match="broken"):
            server.set_additions(Additions(queries={"broken": Query(sql="SELECT FROM")}))
        send(server, 2)
        server.set_additions(replace(PAIRS, suspended=frozenset(["pairs"])))
        send(server, 10, 20)
        return await totals(server, drain=True)

    assert serve(scenario) == [3]


def test_the_config_file_takes_over_an_added_query_with_its_window(serve):
    async def first(server):
        server.set_additions(PAIRS)
        send(server, 1)

    async def second(server):
        send(server, 2)
        return server.additions, await totals(server, drain=True)

    serve(first)
    assert serve(second, f"queries: {{pairs: {{sql: '{PAIRS.queries['pairs'].sql}'}}}}") == (Additions(), [3])


def test_neither_an_ack_nor_a_row_leaves_before_the_journal_is_synced(serve, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(5, "Input/output error")

    async def scenario(server):
        server.set_additions(PAIRS)
        seen = []
        server.result_watchers.append(lambda result: seen.append(result.rows))
        with monkeypatch.context() as patch:
            patch.setattr(FrameWriter, "append_checked", refuse)
            send(server, 1, 2)
            server.ack_when_durable(Ack(lambda: seen.append("ack"), pytest.fail, more_coming=False))
            await asyncio.sleep(0.3)
            assert (seen, server.outbox.queue("out").last) == ([], 0)
            assert "Input/output error" in server.unready
        await server.durable()
        assert (seen, server.unready) == ([[{"total": 3}], "ack"], None)

    serve(scenario, "routes: [{match: '**', outputs: [out]}]\noutputs: {out: {type: file, path: out.log}}")
    assert (tmp_path / "out.log").read_text().endswith('\tquery.pairs\t{"total":3}\n')


@pytest.mark.parametrize("checkpoint", [True, False])
def test_the_clock_does_not_go_back_across_a_restart(serve, monkeypatch, checkpoint):
    async def scenario(server):
        server.set_additions(PAIRS)
        send(server, 1, 2)
        ((at, _),) = (await server.fetch(["pairs"], drain=True))["pairs"]
        return at

    before = serve(scenario, checkpoint=checkpoint)
    an_hour_ago = time.time_ns() - 3600 * 10**9
    monkeypatch.setattr(ledger.time, "time_ns", lambda: an_hour_ago)
    assert serve(scenario) >= before


def test_an_ack_that_waits_for_nothing_is_not_passed_by_a_later_one(serve):
    async def scenario(server):
        server.set_additions(PAIRS)
        await server.durable()
        acked = []
        for number in range(3):
            if number:
                chunk = Chunk.of_events("www", [(1, {"v": 1})] * 9000)
                server.receive(chunk, Receipt(bytes([number]), "www", "host", 1, content_hash=False))
            server.ack_when_durable(Ack(partial(acked.append, number), pytest.fail, more_coming=False))
            time.sleep(0.2)  # The journal's thread finishes within this turn of the loop.
        await server.durable()
        assert acked == [0, 1, 2]

    serve(scenario)


@pytest.mark.parametrize("records", [1, 9000], ids=["joined", "alone"])
def test_a_chunk_that_cannot_be_taken_closes_its_connection(serve, monkeypatch, records):
    port = free_port()

    async def scenario(server):
        monkeypatch.setattr(server.pipeline, "admit", lambda *_: 1 / 0)
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(packed_frame("www", [{"v": 1}] * records, chunk="a"))
        assert await reader.read() == b""
        writer.close()

    serve(scenario, inputs=f"[{{port: {port}}}]")
