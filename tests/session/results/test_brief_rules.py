"""The rules of the brief form, on the shapes that they know."""

import pytest

from qnx_workbench.debugger.cpp_names import shorten_name
from qnx_workbench.session.results.fitting import AnsweredCall, fit
from qnx_workbench.session.results.omissions import reading_parts

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


def brief(result, **arguments):
    request = AnsweredCall(
        call_for=reading_parts("operation", id=1), arguments=arguments, brief=True, workspace="/w"
    )
    return fit(result, 8_000, request).result


def frame(level, function, **more):
    own = {"file": "/w/a.c", "line": 10 + level, "user_code": True}
    return {"level": level, "function": function, "address": hex(level), **(more or own)}


def stack(tid, *frames, **more):
    return {"id": str(tid), "tid": tid, "name": None, "faulting": False, "frames": list(frames), **more}


def test_answers_stay_and_what_is_no_news_goes():
    answers = {
        "ok": True,
        "exit_code": 0,
        "entries": [],
        "cursor": 0,
        "group_clean": False,
        "new_flag": False,
    }
    no_news = {"target": "pi", "signal_name": None, "stderr": "", "capture_complete": True, "sha256": "ab"}
    assert brief(answers | no_news, target="pi", cursor=0) == answers


def test_a_core_that_was_not_verified_says_so():
    crash = {"ok": True, "faulting_frame": None, "frames": []}
    assert brief(crash | {"provenance": {"verified": True, "evidence": ["Same build ID."]}}) == {"ok": True}
    doubt = {"verified": False, "evidence": ["No build ID."]}
    assert brief(crash | {"provenance": doubt | {"core_size": 1}})["provenance"] == doubt


def test_an_entry_value_is_kept_only_if_it_differs():
    values = {"size": "3", "size@entry": "3", "left": "0", "left@entry": "8"}
    variables = [{"name": name, "value": value, "arg": True} for name, value in values.items()]
    [kept] = brief({"ok": True, "frames": [frame(0, "copy") | {"locals": variables}]})["frames"]
    assert [each["name"] for each in kept["locals"]] == ["size", "left", "left@entry"]


def test_library_frames_fold_into_the_call_that_the_user_made():
    libc = {"library": "libc.so.6"}
    frames = [
        frame(0, "raise", **libc),
        frame(1, "__assert_fail", **libc),
        frame(2, None, **libc),
        frame(3, "f"),
    ]
    folded = brief({"ok": True, "frames": frames})
    assert [(each["function"], each.get("library_frames")) for each in folded["frames"]] == [
        ("__assert_fail", 3),
        ("f", None),
    ]
    assert folded["omitted"] == [{"part": "frames", "call": 'operation(id=1, part="frames")'}]
    assert len(brief({"ok": True, "frames": frames}, max_frames=64)["frames"]) == 4


def test_a_program_without_debug_information_keeps_its_frames():
    frames = [frame(level, None, library=None) for level in range(3)]
    assert [each["address"] for each in brief({"ok": True, "frames": frames})["frames"]] == [
        "0x0",
        "0x1",
        "0x2",
    ]


def test_only_threads_that_stand_alike_are_grouped_and_the_one_asked_for_is_not():
    same = [stack(tid, frame(0, "idle"), state="CONDVAR") for tid in (1, 2, 3)]
    others = [stack(4, frame(0, "idle"), state="READY"), stack(5, frame(1, "idle"), state="CONDVAR")]
    threads = brief({"ok": True, "threads": same + others}, thread=3)["threads"]
    assert [(each["id"], each.get("same_stack")) for each in threads] == [
        ("1", ["2"]),
        *((tid, None) for tid in "345"),
    ]


def test_a_cut_stream_whose_end_is_unknown_gets_no_tail():
    run = {"ok": True, "target": "pi", "run_id": "r-1", "stdout": "x" * 20_000, "stdout_truncated": True}
    assert "stdout_tail" not in brief(run)
    assert brief(run | {"stdout_tail": "the end"})["stdout_tail"] == "the end"


def test_the_service_that_crashed_is_the_last_to_be_left_out():
    services = [{"name": str(number), "run_id": f"r-{number}", "stdout": "x" * 900} for number in range(60)]
    services[50]["crash"] = {"signal_name": "SIGSEGV"}
    assert "50" in [
        each["name"] for each in brief({"ok": True, "target": "pi", "services": services})["services"]
    ]


@pytest.mark.parametrize(
    ("name", "short"),
    [
        (f"parse({STRING} const&)", "parse(std::string const&)"),
        (f"Table<Row<{'T' * 80}>, int>::operator<<(int)", "Table<Row<…>, int>::operator<<(int)"),
        (f"Table<{'T' * 80}>::operator->()", "Table<…>::operator->()"),
    ],
)
def test_long_names_lose_their_template_arguments(name, short):
    assert shorten_name(name) == short
