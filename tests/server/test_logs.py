import logging

from sidecar.server import logs


def logger_for(handler):
    logger = logging.Logger("test")
    logger.addHandler(handler)
    return logger


def test_a_flood_of_one_kind_is_cut_short_and_counted_and_spares_other_kinds(capsys):
    handler = logs.Handler(journald=True)
    log = logger_for(handler)
    for number in range(100):
        log.warning("bad frame %d", number)
        log.warning(f"drop {number}", extra={"rate_key": "drop"})
    log.error("another")
    handler.summarise(older_than=0)
    log.warning("bad frame %d", 100)
    assert capsys.readouterr().err.splitlines()[2 * logs.BURST :] == [
        "<3>another",
        "<4>(the last of 90 held back) bad frame 99",
        "<4>(the last of 90 held back) drop 99",
        "<4>bad frame 100",
    ]


def test_a_senders_text_cannot_pass_for_a_line_of_its_own(capsys):
    logger_for(logs.Handler(journald=True)).info("tag %s", "a\n<0>forged\x1b[2J")
    assert capsys.readouterr().err == "<6>tag a\n<6>  <0>forged\\x1b[2J\n"
    assert logs.recent[-1].level == "info"
