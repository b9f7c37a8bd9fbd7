import os
import time

import pytest

from placvol.errors import PlacvolError
from placvol.workers import Lost, all_in_workers, in_workers, silent


def misbehave(order):
    if order == "die":
        os._exit(7)
    if order == "hang":
        time.sleep(600)
    if order == "bug":
        raise KeyError("Secret")
    if order == "raise":
        raise PlacvolError("as asked")
    os.write(1, b"noise")
    return os.getpid()


def test_a_worker_that_dies_or_hangs_loses_only_its_item():
    results = dict(in_workers(misbehave, ["ok", "ok", "die", "ok", "hang", "ok"], jobs=1, time_limit_s=5))
    assert {index: each.code for index, each in results.items() if isinstance(each, Lost)} == {
        2: "crashed",
        4: "timed_out",
    }
    assert "status 7" in results[2].message
    assert results[0] == results[1] != results[3] != results[5]


def test_a_bug_loses_one_item_and_quotes_nothing():
    (_, lost), (_, result) = in_workers(misbehave, ["bug", "ok"], jobs=1)
    assert lost.code == "internal_error" and "Secret" not in lost.message and result > 0


def test_an_error_is_raised_in_the_caller_and_stops_the_other_workers():
    with pytest.raises(PlacvolError, match="as asked"):
        list(in_workers(misbehave, ["hang", "raise", "hang"], jobs=2))


def test_work_that_needs_every_item_keeps_their_order_or_stops():
    assert all_in_workers(abs, [-3, 2, -1], 2, "Counting", silent) == [3, 2, 1]
    with pytest.raises(PlacvolError, match="Counting stopped at item 2"):
        all_in_workers(misbehave, ["ok", "die"], 1, "Counting", silent)
