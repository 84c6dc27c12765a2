"""Who wins, given the results of races, and what the folder keeps of that."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from pyhalide.autoschedule.costs import Featurization
from pyhalide.autoschedule.model.samples import Sample
from pyhalide.tuning.plan import Untunable
from pyhalide.tuning.records import FORMAT, VERSION, Records, Standings
from pyhalide.tuning.referee import Referee
from pyhalide.tuning.tasks import Failure
from pyhalide.workers import Folder, Unusable
from tests.autoschedule.model.toys import TOY

FOLDER_1 = Path(__file__).with_name("folder_1")


def sample(name, seconds=None):
    return Sample(f"# {name}\n", Featurization(TOY, ("f",), np.ones(1), np.ones((1, 5))), seconds)


def records_in(path):
    return Records(Folder(path, FORMAT, VERSION, {"the size": "8"}), TOY)


@pytest.fixture
def records(tmp_path):
    records = records_in(tmp_path)
    records.standings = Standings(records.put(sample("search", 10.0)), 0, 10.0, 10.0, [0])
    return records


@pytest.fixture
def referee(records):
    return Referee(records, records.standings)


def written(records):
    records.save()
    assert records.reloaded().standings == records.standings
    return (records.folder.path / "schedule.py").read_text().splitlines()[-1]


def test_a_trial_counts_by_its_ratio_to_the_baseline(records, referee):
    referee.after_trial(sample("on a fast machine"), [1.0, 1.5])
    referee.after_trial(sample("hardly faster"), [30.0, 29.7])
    assert [one.seconds for one in records.samples.values()] == pytest.approx([10, 15, 9.9])
    assert referee.finalists() == []


def test_a_lucky_trial_does_not_win(records, referee):
    referee.after_trial(sample("lucky"), [10.0, 5.0])
    assert written(records) == "# search" and referee.finalists() == [0, 1]
    referee.after_final([0, 1], [10.0, 9.9])
    assert written(records) == "# search" and referee.finalists() == []


def test_the_winner_is_never_slower_than_the_search_in_its_last_race(records, referee):
    referee.after_trial(sample("good"), [10.0, 8.0])
    referee.after_final(referee.finalists(), [10.0, 8.0])
    assert written(records) == "# good"
    referee.after_trial(sample("better"), [10.0, 7.0])
    referee.after_final(referee.finalists(), [20.0, 16.0, 14.0])
    assert written(records) == "# better" and records.standings == Standings(
        0, 2, 20, 14, [0, 1, 2]
    )
    referee.after_trial(sample("as bad as the winner turns out"), [10.0, 6.0])
    referee.after_final(referee.finalists(), [10.0, 12.0, 11.0])
    assert written(records) == "# search" and records.standings.winner_seconds == 10


def test_a_winner_that_fails_later_is_dropped(records, referee):
    referee.after_trial(sample("racy"), [10.0, 8.0])
    referee.after_final([0, 1], [10.0, 8.0])
    referee.after_trial(sample("rival"), [10.0, 7.0])
    referee.after_final([0, 1, 2], Failure(1, "It gives a wrong answer."))
    assert written(records) == "# search" and referee.finalists() == [0, 2]
    assert records.samples[1].failure and not records.samples[2].failure


def test_no_candidate_is_blamed_for_the_baseline(records, referee):
    with pytest.raises(Untunable, match="It hung"):
        referee.after_trial(sample("innocent"), Failure(0, "It hung."))
    assert len(records.samples) == 1


def test_a_stand_in_is_not_called_the_search_s_schedule(records):
    assert records.baseline_name(records.standings) == "the search's own schedule"
    records.standings = Standings(records.put(sample("next", 5.0)), 1, 5.0, 5.0, [1])
    records.save()
    assert "the first schedule that ran" in (records.folder.path / "schedule.py").read_text()


def test_a_folder_of_version_1_resumes(tmp_path):
    records = records_in(shutil.copytree(FOLDER_1, tmp_path / "copy"))
    assert records.standings == Standings(0, 2, 0.004, 0.003, [0, 2]) and records.seconds == 61.5
    assert records.samples[1].failure == "It hung." and written(records) == "# winner"
    assert records.put(sample("next", 1.0)) == 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("candidate-0001.json", "{", "candidate-0001.json: It is damaged"),
        ("candidate-0002.json", None, "candidate 2 has no time, or no file"),
        ("state.json", None, "is missing"),
        ("state.json", (FOLDER_1 / "state.json").read_text().replace("0.003", "null"), "damaged"),
    ],
    ids=range(4),
)
def test_a_damaged_folder_is_refused(tmp_path, name, text, cause):
    path = shutil.copytree(FOLDER_1, tmp_path / "copy") / name
    path.write_text(text) if text else path.unlink()
    with pytest.raises(Unusable, match=cause):
        records_in(path.parent)
