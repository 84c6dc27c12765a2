"""What reaches standard error, and in whose words."""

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
