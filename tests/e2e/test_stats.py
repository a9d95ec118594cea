"""--stats: counts and latency histograms for each kind of call."""

import json
import math

from harness import absent

STAGES = ["fetch", "resolve", "decide", "act", "answer"]


def test_each_call_is_counted_in_each_stage_that_it_reaches(box, read_mode):
    code = """if True:
        import os
        here = os.open(".", os.O_PATH)
        for i in range(300):
            os.mkdir(str(i), dir_fd=here)
        for i in range(7):
            try:
                os.mkdir("../refused", dir_fd=here)
            except PermissionError:
                pass
        """
    box.python(code, flags=["--stats", "s.json"])
    stats = json.loads(box.read("s.json"))
    assert (stats["stileStats"], stats["unit"]) == (1, "ns")
    assert (stats["calls"].get("openat", {"count": 0})["count"] > 10) == (
        stats["reads"] == "supervisor")
    made = stats["calls"]["mkdirat"]
    assert made["count"] == made["total"]["count"] == 307
    assert [made[stage]["count"] for stage in STAGES] == [307, 307, 307, 300, 307]
    for each in map(made.get, [*STAGES, "total"]):
        tops = [top for top, count in each["histogram"] for _ in range(count)]
        assert tops == sorted(tops) and len(tops) == each["count"] and tops[-1] == each["max"]
        for name, per_mille in ("p50", 500), ("p99", 990), ("p99.9", 999):
            assert each[name] == tops[math.ceil(len(tops) * per_mille / 1000) - 1]
        assert each["mean"] <= sum(tops) / len(tops) <= (each["mean"] + 1) * 33 / 32
    parts = sum(made[stage]["mean"] * made[stage]["count"] for stage in STAGES)
    assert abs(parts - made["total"]["mean"] * 307) <= 6 * 307


def test_the_rules_the_locks_and_the_log_are_timed_apart(box):
    def spent(histogram):
        return histogram["mean"] * histogram["count"]

    code = "import os\nfor i in range(50): os.mkdir(str(i)); os.rmdir(str(i))"
    for flags, logged in ([], set()), (["--audit", box.path("~/log")], {"log"}):
        box.python(code, flags=["--stats", "s.json", *flags])
        stats = json.loads(box.read("s.json"))
        kind = next(kind for kind in stats["calls"] if "mkdir" in kind)
        parts = stats["parts"][kind]
        assert parts.pop("count") == 50 and set(parts) == {"policy", "lock"} | logged
        assert all(part["count"] == 50 for part in parts.values())
        assert sum(map(spent, parts.values())) < spent(stats["calls"][kind]["total"])
        assert ("report.log_lock" in stats["locks"]) == bool(logged)
        assert sum(lock["count"] for name, lock in stats["locks"].items() if "tree" in name) >= 100
        for lock in stats["locks"].values():
            assert lock["count"] == lock["wait"]["count"] == lock["held"]["count"]


def test_the_file_is_replaced_by_the_next_run_and_safe_from_this_one(box):
    box.inside("mkdir a b c", flags=["--stats", "s.json"])
    box.refused("echo >s.json", "rm s.json", flags=["--stats", "s.json"])
    assert not any("mkdir" in kind for kind in json.loads(box.read("s.json"))["calls"])


def test_another_file_is_left_alone(box):
    box.write("notes", "mine")
    for flags, cause in ((["--stats", "notes"], "left alone"), (["--stats", "no/x"], "No such"),
                         (["--stats", "x", "--audit", "./x"], "same file")):
        assert cause in box.run("touch", "ran", flags=flags, status=125).stderr
    assert box.read("notes") == "mine" and absent(box.path("ran"))
