import socket

from tests.support.server import TO_FILE, Sidecar, free_port, wait_until

SUM = "SELECT sum(v) AS total FROM www.win:length_batch(2)"


def config(**queries):
    return TO_FILE | {"queries": {name: {"sql": sql} for name, sql in queries.items()}}


def test_only_edited_queries_start_afresh_and_connections_stay_open(tmp_path):
    with Sidecar(tmp_path, config(same=SUM, edited=SUM, gone=SUM)) as server, server.connect() as sender:
        sender.send("www", [{"v": 1}])
        assert server.reload(config(same=SUM, edited=SUM.replace("sum(v)", "sum(v + w)"), new=SUM))
        sender.send("www", [{"v": 10, "w": 1000}])
        server.kill()
        server.start().send("www", [{"v": 100, "w": 1000}])
        server.wait_for_rows(3)
        assert sorted((tag, row["total"]) for _, tag, row in server.lines()) == [
            ("query.edited", 2110),
            ("query.new", 110),
            ("query.same", 11),
        ]


def test_a_config_that_cannot_be_used_changes_nothing_and_says_why(tmp_path):
    with Sidecar(tmp_path, config(q=SUM)) as server, socket.create_server(("127.0.0.1", 0)) as taken:
        server.send("www", [{"v": 1}])
        port = taken.getsockname()[1]
        for bad, why in [
            (config(q=SUM.replace("length_batch", "length_bach")), 'did you mean "win:length_batch"'),
            (config(other="SELECT lookup('absent.tsv', k) FROM www"), "queries.other, line 1, column 8"),
            (config() | {"inputs": [{"port": port}]}, str(port)),
            (config() | {"state_dir": "elsewhere"}, "state_dir can only change with a restart"),
            (config() | {"tables": {"names": {"path": "absent.csv"}}}, "absent.csv"),
        ]:
            assert not server.reload(bad)
            assert why in server.log()
        server.send("www", [{"v": 10}])
        assert server.wait_for_rows(1) == [{"total": 11}]
        assert "Traceback" not in server.log()


def test_an_input_and_an_output_can_move(tmp_path):
    with Sidecar(tmp_path, TO_FILE) as server:
        server.send("raw.x", [{"n": 1}])
        server.port = free_port()
        assert server.reload(TO_FILE | {"outputs": {"out": {"type": "file", "path": "moved.log"}}})
        server.send("raw.x", [{"n": 2}])
        assert server.wait_for_rows(1, name="moved.log") == [{"n": 2}]
        assert server.rows() == [{"n": 1}]


def test_a_reference_table_follows_its_file_and_recovery_uses_the_rows_of_the_time(tmp_path):
    table = tmp_path / "names.jsonl"
    table.write_text('{"id": 1, "name": "old"}\n')
    sql = (
        "SELECT n.name AS name, count(*) AS c FROM www AS w JOIN names AS n ON w.id = n.id"
        " GROUP BY n.name, TumblingWindow(second, 1)"
    )
    queries = {"q": {"sql": sql, "lateness": 0}}
    with Sidecar(
        tmp_path, TO_FILE | {"queries": queries, "tables": {"names": {"path": table.name}}}
    ) as server:
        server.send("www", [{"id": 1}])
        table.write_text('{"id": 1, "name": "new"}\n')
        server.wait_for_log("table names is read again")
        server.send("www", [{"id": 1}])
        server.kill()
        table.write_text('{"id": 1, "name": "newest"}\n')
        server.start().send("www", [{"id": 1}])
        wait_until(lambda: sorted(row["name"] for row in server.rows()) == ["new", "newest", "old"])
