"""Dates and times are found, and split into parts, however they are spelt."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from hotrow import Classifier

TIMES = [datetime(2023, 12, 20) + timedelta(minutes=437 * i) for i in range(200)]
BY_DAY = [int(8 <= time.hour < 20) for time in TIMES]
QUICK = ("--epochs", 2, "--no-auto-cross")


def spelt(form, times=TIMES):
    return [f'"{time:{form}}"' for time in times]


def kinds(command):
    return dict(command.settings()["model"]["columns"])


def test_the_parts_are_those_of_the_calendar(command, table):
    command.train(table(at=spelt("%F %T"), y=BY_DAY), *QUICK)
    for part, form in (("hour", "%H"), ("weekday", "%a"), ("month", "%b")):
        assert command.values(f"at:{part}") == list(dict.fromkeys(f"{t:{form}}" for t in TIMES))
    night, day = command.predict("at\n2030-06-01 02:00\n2030-06-01 14:00\n")
    assert night < 0.5 < day
    assert "at:hour=" in command.ok("inspect", "model").out


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y-%m-%d %H:%M:%S-05:00",
        "%Y/%m/%d %H:%M UTC",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M:%S",
        "%d-%b-%Y %H:%M",
        "%B %d, %Y at %I:%M%p",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S -0700",
        "%Y%m%dT%H%M%S",
        "%Y%m%d%H%M%S",
        "%a %b %d %H:%M:%S -0500 %Y",
        "%Y-%m-%dT%H:%M:%S+01:00[Europe/Oslo]",
        "%Y-%m-%d %H:%M:%S America/Port-au-Prince",
        "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Standard Time)",
        "%H:%M %d-%b-%Y",
        "%Y年%m月%d日 %H:%M",
        1,
        1000,
    ],
)
def test_every_spelling_gives_one_model(command, table, form):
    command.train(table(at=spelt("%F %T"), y=BY_DAY), *QUICK, out="plain")
    unix = [int(time.replace(tzinfo=timezone.utc).timestamp()) for time in TIMES]
    cells = spelt(form) if isinstance(form, str) else [seconds * form for seconds in unix]
    assert "ambiguous" not in command.train(table(at=cells, y=BY_DAY), *QUICK).err
    assert command.bits() == command.bits("plain")


def test_an_hour_needs_no_minutes(command, table):
    command.train(table(at=spelt("%F %H:00"), y=BY_DAY), *QUICK, out="plain")
    command.train(table(at=spelt("%m/%d/%Y %I %p"), y=BY_DAY), *QUICK)
    for part in ("month", "weekday", "hour"):
        assert command.values(f"at:{part}") == command.values(f"at:{part}", "plain")


def test_typed_times_keep_their_own_clock():
    at = pd.Series(TIMES).dt.tz_localize("Asia/Tokyo")
    typed = Classifier(epochs=2).fit(pd.DataFrame({"at": at}), BY_DAY)
    text = {"at": [f"{time:%F %T}" for time in TIMES]}
    assert (typed.predict_proba(text) == typed.predict_proba(pd.DataFrame({"at": at}))).all()
    assert "date columns: at" in typed.notes_


def test_an_ambiguous_order_is_named_and_can_be_given(command, table):
    content = table(on=["01/02/2024", "03/02/2024"] * 20, y=[0, 1] * 20)
    notes = command.train(content, *QUICK).err
    assert "'on' are ambiguous, and were read month first. --date on:dmy" in notes
    assert command.values("on:month") == ["Jan", "Mar"]
    assert "ambiguous" not in command.train(content, "--date", "on:dmy", *QUICK).err
    assert command.values("on:month") == ["Feb"]


def test_the_order_is_remembered(command, table):
    command.train(table(at=spelt("%d/%m/%Y"), y=[int(t.month == 2) for t in TIMES]), *QUICK)
    (alone,) = command.predict("at\n01/02/2024\n")
    assert [alone] == command.predict("at\n2024-02-01\n")
    assert alone == command.predict("at\n01/02/2024\n01/31/2024\n")[0]
    notes = command.ok("predict", "model", "new.csv").err
    assert (
        "1 cell spelt otherwise counted as missing, first '01/31/2024' at new.csv, line 3" in notes
    )


def test_what_only_resembles_a_date_is_none(command, table):
    content = table(
        version=[f"1.{i % 9}.1{i % 4}" for i in range(200)],
        isbn=[f"14493{i % 40:04}{'X' if i % 20 == 0 else 1}" for i in range(200)],
        phone=[1_700_000_000 + i % 30 for i in range(200)],
        y=BY_DAY,
    )
    command.train(content, *QUICK)
    assert "date" not in kinds(command).values()
    command.train(content, "--date", "phone", *QUICK)
    assert kinds(command)["phone"] == "date"
    assert "holds no date" in command.error(*command.training(content, "--date", "version"))


def test_parts_take_part_in_crosses(command, table):
    content = table(at=spelt("%F %T"), shop=["a", "b"] * 100, y=BY_DAY)
    command.train(content, "--cross", "at:hour,shop", *QUICK)
    assert command.settings()["model"]["crosses"] == [["values/at:hour", "values/shop"]]
    command.train(content, "--cross", "at,shop", *QUICK)
    assert len(command.settings()["model"]["crosses"]) == 4
    assert "no part" in command.error(*command.training(content, "--cross", "at:era,shop"))


def test_a_part_cannot_have_a_columns_name(command, table):
    content = table(at=spelt("%F"), **{"at:day": BY_DAY}, y=BY_DAY)
    error = command.error(*command.training(content, "--date", "at"))
    assert "'at:day' names a column, and a part" in error
    command.train(content, *QUICK)
    assert kinds(command) == {"at": "categorical", "at:day": "integer"}


def test_a_day_that_many_rows_share_keeps_its_own_effect(command):
    random = np.random.default_rng(0)
    days, is_stormy = random.integers(0, 300, 6000), random.random(300) < 0.5
    rows = (f"{np.datetime64('2013-01-01') + day},{int(is_stormy[day])}\n" for day in days)
    result = command.json(*command.training("day,y\n" + "".join(rows), "--no-auto-cross"))
    assert result["validation"]["logloss"] < 0.25


def test_resuming_may_correct_a_guessed_order(command, table):
    def day(number):
        return table(at=[f"{number}/03/2024 {hour}:10" for hour in range(24)] * 9, y=[0, 1] * 108)

    command.train(day(12), "--resume", *QUICK)
    assert (
        "counted as missing"
        not in command.ok(*command.training(day(13), "--resume", "--date", "at:dmy")).err
    )
    assert command.settings()["model"]["formats"] == {"at": "dmy"}


def test_a_label_that_comes_in_runs_keeps_its_date(command, table):
    times = [datetime(2024, 1, 1) + timedelta(minutes=5 * i) for i in range(3000)]
    open_hours = [int(9 <= time.hour < 17) for time in times]
    command.train(table(at=spelt("%F %T", times), x=[1, 2] * 1500, y=open_hours), *QUICK)
    assert kinds(command)["at"] == "date"


def test_a_duration_in_nanoseconds_is_no_date(command, table):
    command.train(table(cpu_time_ns=range(10**8, 2 * 10**9, 9_500_000), y=BY_DAY), *QUICK)
    assert kinds(command) == {"cpu_time_ns": "integer"}
