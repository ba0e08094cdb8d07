"""What the workbench's C takes from QNX's headers, as questions that a compiler answers with numbers.

The macros are found in the sources themselves, so the list cannot fall behind them.
"""

import re
from collections.abc import Iterable, Mapping

# The types of which no published program shows the layout, with the members that the workbench relies on.
TYPES = {
    "procfs_info": "pid flags start_time crit_proc",
    "procfs_status": "pid tid flags why what ip sp stkbase stksize state info blocked sutime",
    "dump_info_t": "i.pid o.dump_pathname",
    "iofunc_notify_t": "",
    "struct _xtype_offset": "offset",
    "slog2_buffer_t": "",
    "slog2_buffer_config_t": "buffer_name num_pages",
    "slog2_buffer_set_config_t": "num_buffers buffer_set_name verbosity_level buffer_config",
    "thread_pool_attr_t": "handle block_func unblock_func handler_func context_alloc context_free "
    "lo_water increment hi_water maximum",
    "resmgr_attr_t": "flags nparts_max msg_max_size",
    "struct _clockperiod": "nsec fract",
}
# Their values are written out in our code, or tell the release.
_OTHER_MACROS = ("__QNX__", "_NTO_VERSION", "_NTO_PF_TERMING", "_NTO_PF_ZOMBIE", "_DEBUG_FLAG_CURTID")
_OTHER_HEADERS = ("stddef.h", "sys/slog2.h")
_NOT_MACROS = {"DIR", "FILE", "WITHOUT_DUMPER", "__FILE__", "__LINE__"}
_NOT_CODE = re.compile(r"/\*.*?\*/|//[^\n]*|\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'", re.S)
_CAPITALS = re.compile(r"\b_*[A-Z][A-Z0-9_]+\b(?<!__VA_ARGS__)")
# Our macros, enumerators and constants, and the tags of structures.
_NO_QUESTION = re.compile(
    r"# *define +\w+(?:\([^)]*\))?|\benum\b[\w ]*\{[^}]*\}|\b\w+(?=\[| = )|\bstruct \w+"
)
_ANSWER = re.compile(r"^answer_(\d+):.*\n\s*\.(quad|xword|8byte|zero|space)\s+(-?\d+)\b", re.M)


def find_headers(sources: Iterable[str]) -> list[str]:
    found = {name for text in sources for name in re.findall(r"^# *include <(.+?)>", text, re.M)}
    # <sys/dispatch.h> must follow <sys/iofunc.h>.
    return sorted({*found, *_OTHER_HEADERS}, key=lambda name: (name == "sys/dispatch.h", name))


def find_macros(sources: Iterable[str]) -> dict[str, bool]:
    """Returns each name in capitals that `sources` use and do not define, and whether it may be a number."""
    code = "\n".join(_NOT_CODE.sub(" ", text) for text in sources)
    ours = set(_CAPITALS.findall(" ".join(_NO_QUESTION.findall(code))))
    others = set(re.findall(r"\b(\w+)\(", code)) | set(re.findall(r"\b\w+_INIT(?:IALIZER)?\b", code))
    names = {*_CAPITALS.findall(code), *_OTHER_MACROS} - ours - _NOT_MACROS
    return {name: name not in others for name in sorted(names)}


def find_settings(sources: Iterable[str]) -> list[str]:
    """Returns the lines by which `sources` choose what the headers declare."""
    return sorted({line for text in sources for line in re.findall(r"^#define _\w+_SOURCE.*", text, re.M)})


def ask(settings: Iterable[str], headers: Iterable[str], macros: Mapping[str, bool]) -> dict[str, str]:
    """Returns the C of each question, by what it asks. One can be taken out without harm to the others."""
    questions = {line: line for line in settings} | {f"<{name}>": f"#include <{name}>" for name in headers}

    def add(key: str, expression: str, form: str = "{}") -> None:
        questions[key] = form.format(f"const long long answer_{len(questions)} = (long long)({expression});")

    for name, is_number in macros.items():
        add(f"defined {name}", "1", f"#ifdef {name}\n{{}}\n#endif")
        if is_number:
            add(name, name)
    for name, members in TYPES.items():
        add(f"sizeof {name}", f"sizeof({name})")
        for member in members.split():
            add(f"{name}.{member}", f"offsetof({name}, {member})")
    return questions


def read_answers(questions: Iterable[str], assembly: str) -> dict[str, int]:
    keys = list(questions)
    found = _ANSWER.findall(assembly)
    return {keys[int(at)]: 0 if form in ("zero", "space") else int(value) for at, form, value in found}


def tabulate(headers: Mapping[str, bool], macros: Iterable[str], answers: Mapping[str, int]) -> str:
    """Returns the answers as lines of names and numbers, with nothing of the headers' text."""
    lines = [f"<{name}> {'present' if present else 'ABSENT'}" for name, present in headers.items()]
    for name in macros:
        value = answers.get(name, "defined" if f"defined {name}" in answers else "ABSENT")
        lines.append(f"{name} {value}")
    for name, members in TYPES.items():
        if (size := answers.get(f"sizeof {name}")) is None:
            lines.append(f"{name} ABSENT")
            continue
        offsets = (f", {part} at {answers.get(f'{name}.{part}', 'ABSENT')}" for part in members.split())
        lines.append(f"{name} size {size}{''.join(offsets)}")
    return "\n".join(lines) + "\n"
