"""The compiler and linker flags that a call may pass.

A flag must not run another program, load a plugin, or name a file outside the workspace.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

_PLAIN = re.compile(
    r"""-O([0-3sgz]|fast)? | -g[\w=-]* | -W[\w+=-]* | -m[\w+=.,-]+ | -(std|stdlib)=[\w+:]+ | -l:?\w[\w+.-]*
    | -(pthread|static|shared|pie|no-pie|rdynamic|pedantic|pedantic-errors|w|ansi|v|MD|MMD|MP|s|pg|pipe)
    | -static-(pie|libgcc|libstdc\+\+|libasan|libubsan) | --coverage | -B(static|dynamic) | -Y_(cxx|gpp)
    | --param=[\w-]+=\w+ | -f(debug|file|macro)-prefix-map=[\w+./-]+=[\w+./-]*""",
    re.VERBOSE | re.ASCII,
)
_FEATURE = re.compile(r"-f(?P<name>[\w+-]+)(?P<value>=[\w,+-]+)?", re.ASCII)
_UNSAFE_FEATURE = re.compile(
    r"plugin|dump|^use-ld|^(opt-info|compare-debug|self-test|offload|module-mapper|deps-|save-|record-)"
    r"|^diagnostics-(format|add-output|set-output)"
)
_TAKES_A_FILE = re.compile(r"profile-(use|dir|note|generate|list|instr)|list$|file$|path$|dir$|trace$")
_MACRO = re.compile(r"-[DU][A-Za-z_]\w*(\([\w, .]*\))?(=[^\0\n\r]*)?", re.ASCII)
# Build tools hand flags to a shell, inside quotes of the project's choosing.
_MACRO_FOR_A_SHELL = re.compile(r'-[DU][A-Za-z_]\w*(=([\w+=,./:@%-]*|"[\w+=,./:@%-]*"))?', re.ASCII)
_SHELL_SYNTAX = re.compile(r"""[$`;&|<>\\'"\n\r]""")
_PATH_OPTIONS = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-I", "-L")
_OPTIONS_WITH_A_WORD = (*_PATH_OPTIONS, "-D", "-U", "-l")

_LINKER = re.compile(
    r"""--build-id(=(none|sha1|md5|uuid))? | --(no-)?(gc-sections|as-needed|whole-archive|export-dynamic)
    | --(no-undefined|start-group|end-group|fatal-warnings|warn-common|strip-all|strip-debug)
    | --(enable|disable)-new-dtags | --(no-)?allow-shlib-undefined | --hash-style=(gnu|sysv|both)
    | -[EsS] | -O[0-2] | -B(static|dynamic|symbolic|symbolic-functions) | -l\w[\w+.-]*
    | -z=?(relro|norelro|now|lazy|noexecstack|execstack|defs|origin|nodelete|(stack-size|max-page-size)=\w+)
    | (--?wrap|--undefined|-u|--?soname|-h)=[\w+.-]+ | --?rpath=(\$ORIGIN)?[\w+./:-]*""",
    re.VERBOSE | re.ASCII,
)
_LINKER_PATH_OPTIONS = ("-Map", "--Map", "--version-script", "-rpath-link", "--rpath-link")
_LINKER_OPTIONS_WITH_A_WORD = (
    *_LINKER_PATH_OPTIONS,
    *("-z", "--wrap", "-wrap", "--undefined", "-u", "-soname", "--soname", "-h", "-rpath", "--rpath"),
)
_LINKER_INPUT = re.compile(r"[^-@].*\.(o|a|so(\.\d+)*)")
_INPUT_MAGICS = (b"\x7fELF", b"!<arch>\n")

_INSTEAD = {
    "-o": "Name the file in `output`.",
    "-V": "Choose the architecture with `arch` or `target`.",
    "-c": "A build always links. Use a Makefile for objects.",
    "-Xlinker": "Write it as -Wl,OPTION.",
}


@dataclass(frozen=True, slots=True)
class Flag:
    """One argument: `text`, and then `path` if it has one, which a target knows under another name."""

    text: str
    path: Path | None = None


def rendered(flags: Iterable[Flag], locate: Callable[[Path], str] = str) -> list[str]:
    return [flag.text + (locate(flag.path) if flag.path else "") for flag in flags]


def for_language(flags: list[str], *, cxx: bool) -> list[str]:
    """`flags` without the other language's -std."""
    return [flag for flag in flags if not flag.startswith("-std=") or ("++" in flag) == cxx]


@dataclass(frozen=True)
class FlagChecker:
    """Checks the flags in one `field` of a request, more strictly if they will pass through a shell."""

    workspace: Workspace
    base: Path
    """The folder that relative paths start from."""
    field: str
    through_shell: bool

    def check(self, words: Iterable[str]) -> tuple[Flag, ...]:
        """The flags with their paths made real. Raises `invalid_argument` or `path_not_allowed`."""
        joined = self._joined(words, _OPTIONS_WITH_A_WORD, "")
        return tuple(flag for word in joined for flag in self._check_one(word))

    def path(self, text: str) -> Path:
        path = self.workspace.resolve(text, self.field, base=self.base)
        if self.through_shell and _SHELL_SYNTAX.search(str(path)):
            raise self._refusal(text, "Its path has a character that a shell would act on. Rename it.")
        return path

    def _joined(self, words: Iterable[str], options: tuple[str, ...], between: str) -> Iterator[str]:
        remaining = iter(words)
        for word in remaining:
            if word not in options:
                yield word
            elif value := next(remaining, None):
                yield word + between + value
            else:
                raise invalid_argument(self.field, f"{word} needs a value", "Put the value after it.")

    def _check_one(self, word: str) -> Iterator[Flag]:
        if word.startswith("-Wl,"):
            yield from self._linker_flags(word)
        elif option := next((prefix for prefix in _PATH_OPTIONS if word.startswith(prefix)), None):
            path = self.path(word.removeprefix(option))
            # qcc takes the long options only with their value as a word of its own.
            yield from [Flag(option, path)] if len(option) == 2 else [Flag(option), Flag("", path)]
        elif _LINKER_INPUT.fullmatch(word):
            yield Flag("", self._linker_input(word))
        elif self._is_harmless(word):
            yield Flag(word)
        else:
            raise self._refusal(word, _INSTEAD.get(word) or _INSTEAD.get(word[:2]))

    def _is_harmless(self, word: str) -> bool:
        if word.startswith(("-Wc,", "-Wp,")):
            return all(part[:2] != "-M" and self._is_harmless(part) for part in word[4:].split(","))
        if word.startswith(("-D", "-U")):
            # qcc may split a value at its spaces, which would let another flag in.
            pattern = _MACRO_FOR_A_SHELL if self.through_shell else _MACRO
            return bool(pattern.fullmatch(word)) and not re.search(r"\s(-\S|@)", word)
        if _PLAIN.fullmatch(word):
            return True
        feature = _FEATURE.fullmatch(word)
        if not feature or _UNSAFE_FEATURE.search(feature["name"]):
            return False
        return not (feature["value"] and _TAKES_A_FILE.search(feature["name"]))

    def _linker_flags(self, word: str) -> Iterator[Flag]:
        for part in self._joined(word.split(",")[1:], _LINKER_OPTIONS_WITH_A_WORD, "="):
            option, _, value = part.partition("=")
            if option in _LINKER_PATH_OPTIONS:
                path = self.path(value)
                if "," in str(path):
                    raise self._refusal(word, "The linker would split its path at the comma. Rename it.")
                if option.endswith("Map") and path.is_file() and path.suffix != ".map":
                    raise self._refusal(word, f"It would overwrite {value}. Give the map a name in .map.")
                yield Flag(f"-Wl,{option}=", path)
            elif _LINKER.fullmatch(part) and not (self.through_shell and "$" in part):
                yield Flag(f"-Wl,{option},{value}" if option in ("-z", "-u", "-h") else f"-Wl,{part}")
            else:
                raise self._refusal(word)

    def _linker_input(self, word: str) -> Path:
        path = self.path(word)
        start = b""
        if path.is_file():
            with path.open("rb") as file:
                start = file.read(8)
        # Anything else the linker would read as a script, which can name any file.
        if not start.startswith(_INPUT_MAGICS):
            raise self._refusal(word, "Name an existing object file, archive or shared library.")
        return path

    def _refusal(self, word: str, hint: str | None = None) -> WorkbenchError:
        hint = hint or (
            "Give one flag to an item. -O, -g, -W, -D, -I, -L, -l, -std, -m and most -f and -Wl flags pass. "
            "Put any other in the project's Makefile or CMakeLists.txt."
        )
        return invalid_argument(self.field, f"{word[:200]!r} is not allowed", hint)
