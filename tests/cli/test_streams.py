"""What reaches standard error, and in whose words."""

import sys

from pyhalide.oracle import _checker, _cost


def test_what_a_pipeline_prints_cannot_command_the_terminal(command, script):
    script(r"f = hl.Func('f'); f[x] = hl.print(x, '\x1b[2J', 'reference=False')")
    assert command("run p.py:f --size 1 -o a.npy").ok.err == "0 \\x1b[2J reference=False\n"


def test_a_long_check_names_the_flag(command, blur, monkeypatch):
    monkeypatch.setattr(_cost, "LONG", 0)
    notice = command("check p.py:blur --size 40x30 --engine vm").ok.err
    assert "will take about" in notice and "--no-reference leaves out" in notice


def test_an_interrupted_check_names_the_flags(command, blur, monkeypatch):
    examine = _checker.Checker._examine

    def once(checker, *arguments):
        if checker.report.runs:
            raise KeyboardInterrupt
        examine(checker, *arguments)

    monkeypatch.setattr(_checker.Checker, "_examine", once)
    ended = command("check p.py:blur --no-reference --engine vm")
    assert ended.status == 130
    assert "--no-reference, so" in ended.err and "no --engine names it" in ended.err


def test_a_path_is_no_flag(command):
    assert command("show -- --json").refusal.startswith("Can't load --json")


def test_a_result_that_finds_no_room_is_no_fault(command, blur, monkeypatch):
    with open("/dev/full", "w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        ended = command("show p.py:blur")
    assert ended.refusal == "Can't write the result: No space left on device."


def test_closed_streams_leave_the_status(command, blur, monkeypatch):
    with monkeypatch.context() as patch:
        for name in "stdout", "stderr":
            patch.setattr(sys, name, None)
        statuses = [command(f"show p.py:{name}").status for name in ("blur", "absent")]
        sys.stdout.close()
        sys.stderr.close()
    assert statuses == [0, 2]
