"""Checks a variable of the project's own that a call gives to make. Its value must stay text."""

import re
import shlex
from collections.abc import Iterator

from qnx_workbench.builds.flags import Flag, FlagChecker
from qnx_workbench.builds.systems import arguments
from qnx_workbench.builds.systems.arguments import BuildVariable
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

# make's own programs and settings, and what the programs that it runs read from their environment.
_RUNS_SOMETHING = re.compile(
    r"(\w+_)?(CC|CXX|CPP|LD|AR|AS|FC|RM|LEX|YACC|RANLIB|STRIP|OBJCOPY|SHELL)(_FOR_\w+|_HOST|_nto\w*|_linux\w*)?"
    r"|(G?NU)?MAKE\w*|MFLAGS|MKFILES_ROOT|QCONF\w+|(CC|AS|LD|AR)(PREF|POST|WRAP)|(PRE|POST)_[A-Z]+|VPATH"
    r"|PATH|HOME|ENV|BASH\w+|IFS|TMPDIR|(LD|GCC|CCC|CCACHE|DISTCC|GIT|CMAKE|QNX)_\w+|COMPILER_PATH"
    r"|(PYTHON|PERL5?|RUBY|NODE_)(PATH|HOME|LIB|OPT|OPTIONS|STARTUP)|CROSS_COMPILE|PKG_CONFIG"
)
_WORD = re.compile(r"[\w+./][\w+,.:@/-]*", re.ASCII)
_REFERENCE = re.compile(r"\$[({](\w+)[)}]")
_ASSIGNMENT = re.compile(r"^ *(?:(?:export|override) +)*(\w+)[ \t]*([:?+!]*)=(.*)", re.MULTILINE)
_DEFINITION = re.compile(r"^ *define +\w+.*\n((?s:.*?))^ *endef", re.MULTILINE)
_RECIPE = re.compile(r"^(?:\t|[^\t\n=;][^\n=;]*:[^\n=;]*;)(.*)", re.MULTILINE)
_OF_A_FUNCTION = re.compile(r"\$[({](?:shell|eval|call)\s([^\n]*)")
_RUNNERS = r"then|else|do|if|while|exec|eval|env|sudo|time|xargs|nohup|command|\w*sh|python\d?|perl"
# After the start of a command come prefixes, assignments and programs that run others, and then its program.
_PROGRAM = re.compile(
    rf"(?:^|[;&|`]|(?<!\$)[({{]|\$\$\()(?:[\s@+\"'-]|\w+=\S*+\s|(?:{_RUNNERS})(?: -\w+)*+\s)*+"
    r"((?:\$[({]\w+[)}]|[\w./+-])+)",
    re.MULTILINE,
)


def check_variable(name: str, value: str, rules: str, checker: FlagChecker) -> BuildVariable:
    """Returns the variable with its flags and paths checked. `rules` is the text of the makefiles."""
    programs, folders = _in_programs(rules)
    if _RUNS_SOMETHING.fullmatch(name) or name in programs:
        hint = "Set it in the Makefile. `target` or `arch` chooses the compiler."
        raise invalid_argument("make_args", f"{name} is not allowed, since it chooses what make runs", hint)
    if not re.search(rf"\b{name}\b", rules):
        raise invalid_argument("make_args", f"no makefile of the project uses {name}", "Check its spelling.")
    words = value.split()
    if name in folders and len(words) > 1:
        raise _refusal(name, value, "It is part of a program's path, so give one word.")
    if not words and _starts_a_path(name, rules):
        raise _refusal(
            name, value, "The paths that start with it would lead to the root folder. Give it a name."
        )
    if any(word.startswith("-") for word in words):
        return arguments.flags_variable(name, value, checker)
    if not all(map(_WORD.fullmatch, words)):
        raise _refusal(name, value, "Use letters, digits, spaces and +,.:@/- or set it in the Makefile.")
    return BuildVariable(name, tuple(_as_flag(word, checker) for word in words), shlex.join)


def _as_flag(word: str, checker: FlagChecker) -> Flag:
    """Any word may be a path that a rule writes to or deletes, so it must not leave the workspace."""
    path = checker.path(word)
    return Flag("", path) if word.startswith("/") else Flag(word)


def _starts_a_path(name: str, rules: str) -> bool:
    names, assignments = [name], _ASSIGNMENT.findall(rules)
    for known in names:
        copies = (other for other, _, value in assignments if value.strip()[2:-1] == known)
        names += [other for other in copies if other not in names]
    return bool(re.search(rf"(?<![\w/)}}.-])\$[({{]({'|'.join(names)})[)}}]/", rules))


def _in_programs(rules: str) -> tuple[set[str], set[str]]:
    """Returns the variables that name a program that is run, and those that are in the path of one."""
    assignments = _ASSIGNMENT.findall(rules)
    commands = [*_RECIPE.findall(rules), *_OF_A_FUNCTION.findall(rules), *_DEFINITION.findall(rules)]
    commands += [value for name, kind, value in assignments if kind == "!" or _RUNS_SOMETHING.fullmatch(name)]
    programs, folders = set[str](), set[str]()
    # What follows a variable such as Q = @ is still the start of a command.
    prefixes = "|".join(name for name, _, value in assignments if value.strip() in ("", "@"))
    for command in commands:
        for name, is_program in _references(re.sub(rf"(\$[({{](?:{prefixes})[)}}])\s+", r"\1", command)):
            if is_program and name not in programs:
                commands += [value for assigned, _, value in assignments if assigned == name]
            (programs if is_program else folders).add(name)
    return programs, folders


def _references(command: str) -> Iterator[tuple[str, bool]]:
    for word in _PROGRAM.findall(command):
        # Any other path is taken to be the project's own, as in ./$(TARGET).
        is_the_systems = "/" not in word or word.startswith("/") or "/usr/bin/" in word
        yield from ((name, is_the_systems) for name in _REFERENCE.findall(word))


def _refusal(name: str, value: str, hint: str) -> WorkbenchError:
    return invalid_argument("make_args", f"{name} cannot be {value[:200]!r}", hint)
