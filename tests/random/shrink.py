"""Makes a failing program smaller by editing the decisions that drew it, so it stays legal."""

from pyhalide.strategies._choices import Recorded


def shrink(recording, draw, fails, most_trials=600):
    """The simplest program found that still `fails`. `draw` makes a program from Choices."""
    best, tried = draw(Recorded(recording)), set()

    def attempt(edits):
        nonlocal best, recording
        if len(tried) >= most_trials:
            return False
        choices = Recorded({**recording, **edits})
        program = draw(choices)
        if _size(choices.recording) >= _size(recording) or (script := str(program)) in tried:
            return False
        if script != str(best):
            tried.add(script)
            if not fails(program):
                return False
        best, recording = program, choices.recording
        return True

    def is_active(label):
        return any(recording.get(label, ()))

    before = None
    while before != recording:
        before = recording
        for prefix in _prefixes(recording):
            if labels := [label for label in recording if _is_under(label, prefix)]:
                kept_alive = {prefix: recording[prefix][:1]} if is_active(prefix) else {}
                cleared = {label: [] for label in labels if is_active(label)}
                if cleared and not attempt(cleared) and kept_alive:
                    attempt(cleared | kept_alive)
        for label in list(recording):
            at = 0
            while at < len(made := recording.get(label, ())):
                head, tail = made[:at], made[at + 1 :]
                edits = [head, [*head, 0, *tail], [*head, made[at] // 2, *tail], head + tail]
                if not (made[at] and any(attempt({label: edit}) for edit in edits)):
                    at += 1
    return best


def _size(recording):
    decisions = [decision for made in recording.values() for decision in made]
    return sum(map(bool, decisions)), sum(decisions)


def _prefixes(recording):
    """Every part and every part that holds parts, the largest first."""
    paths = [label.split("/") for label in recording]
    found = dict.fromkeys("/".join(path[:n]) for path in paths for n in range(2, len(path) + 1))
    return sorted(found, key=lambda prefix: prefix.count("/"))


def _is_under(label, prefix):
    return label == prefix or label.startswith(prefix + "/")
