"""Gives a diagnostic its next step. Each rule returns a hint or None, and the first hint is taken."""

import contextlib
import re
from dataclasses import replace
from pathlib import Path

from qnx_workbench.builds.diagnostics import symbol_hints
from qnx_workbench.builds.diagnostics.hint_facts import HintFacts
from qnx_workbench.builds.diagnostics.missing import (
    MISSING_HEADER,
    MISSING_LIBRARY,
    UNKNOWN_NAME,
    find_missing,
    undefined_symbol,
)
from qnx_workbench.builds.diagnostics.parsing import LICENCE_FAILURE, TEMPLATE_USES
from qnx_workbench.builds.project.files import C_SUFFIXES, read_start
from qnx_workbench.elf.lookalikes import START_BYTES, recognise
from qnx_workbench.model.builds import Diagnostic, Remark
from qnx_workbench.platforms.toolchain import any_of

LICENCE_HINT = (
    "qcc needs an activated licence in ~/.qnx/license/licenses, or QNX_SHARED_LICENSE_FILE or "
    "QNXLM_LICENSE_FILE. ~/.qnx must be writable, so a sandbox or a changed HOME breaks it."
)

_UNNAMED_LIBRARY = re.compile(r"lib([\w+.-]+?)\.so[.\d]*: error adding symbols: DSO missing")
# What C libraries declare only outside ISO C's strict modes.
_POSIX_NAMES = any_of(r"""
    (u|nano)?sleep fileno fdopen popen pclose strn?dup strn?casecmp strnlen strtok_r strsep strptime
    strsignal getline getdelim v?dprintf (local|gm|c|asc)time_r (set|unset|put)env realpath mk[sd]temp lstat
    readlink symlink access f?truncate fsync f(seek|tell)o p(read|write) kill sig(action|wait|procmask|val)
    sig(set|info)_t sig(empty|fill|add|del)set SA_SIGINFO getopt opt(arg|ind|err) getpid gethostname
    gettimeofday s?random [dl]rand48 timespec clock_(gettime|getres|nanosleep) clockid_t timer_t
    CLOCK_(REALTIME|MONOTONIC) pthread_(cond|mutex|mutexattr|condattr|rwlock|barrier|spinlock)_[a-z]+
    PTHREAD_MUTEX_RECURSIVE sem_timedwait posix_(memalign|spawnp?) (get|free)addrinfo addrinfo ssize_t
    useconds_t u_(char|short|int|long) PATH_MAX O_CLOEXEC MAP_ANON(YMOUS)?
    M_(E|PI(_[24])?|[12]_PI|SQRT(2|1_2)|LN(2|10)|LOG(2|10)E)
""")
_GNU_NAMES = any_of(r"""
    v?asprintf strcasestr strchrnul memmem pipe2 dup3 accept4 ppoll gettid mremap memfd_create cpu_set_t
    CPU_(ZERO|SET|ISSET) sched_(getcpu|[gs]etaffinity) pthread_([gs]et(name|affinity)|timedjoin)_np
    RTLD_(NEXT|DEFAULT) dladdr Dl_info O_DIRECT
""")
_SINCE_STANDARD = {
    "17": "optional|variant|any|string_view|filesystem|byte|clamp|scoped_lock|shared_mutex",
    "20": "span|jthread|format|ranges|numbers|bit_cast|latch|barrier|counting_semaphore",
}
_OTHER_ARCHITECTURE = re.compile(
    r"file in wrong format|is incompatible with|Relocations in generic ELF|incompatible target"
    r"|unknown architecture of input file"
)
_BY_MESSAGE = {
    r"multiple definition of [`']main'|duplicate symbol: main$": (
        "Several sources define main(). Link one of them: name it as the path, or list `sources`."
    ),
    r"multiple definition of|duplicate symbol": (
        "Keep one definition. If it is in a header, declare a variable extern there, and a function inline."
    ),
    r"recompile with -fPI[CE]": "Compile that object, or the static library that holds it, with -fPIC.",
    r"stray '\\(302|342|357)'|extended character .* is not valid": (
        "The line has a character from outside ASCII, such as a no-break space or a curly quote. Retype it."
    ),
    r"version control conflict marker": "Finish the merge in that file.",
    r"Killed signal terminated program": "That is most often for lack of memory. Use fewer jobs.",
    r"subproject downloading is disabled": (
        "The workbench downloads nothing. Run `meson subprojects download` in the project yourself."
    ),
    r"^Dependency \S+ not found|^Package requirements": (
        "Install that library for the target's platform. If it is in the workspace, name the folder of its "
        ".pc file in `cache`: as pkg_config_path for Meson, or PKG_CONFIG_PATH for configure."
    ),
    r"cannot (run test program|check for file existence) wh\w+ cross compiling": (
        "Give that check's answer in `cache`, under the name that configure keeps it by, such as ac_cv_x."
    ),
    r"Can ?not run test applications in this cross environment": (
        "Have meson.build ask meson.can_run_host_binaries() first, or name an exe_wrapper in a cross file of "
        "your own, as `toolchain_file`."
    ),
}


def with_hint(diagnostic: Diagnostic, facts: HintFacts) -> Diagnostic:
    """The diagnostic with its hint, if a rule has one. It blocks."""
    if diagnostic.severity == "note" or diagnostic.hint:
        return diagnostic
    return replace(diagnostic, hint=_hint(diagnostic, facts))


def _hint(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    message = diagnostic.message
    if facts.conventions.os == "qnx" and diagnostic.source == "toolchain" and LICENCE_FAILURE.search(message):
        return LICENCE_HINT
    # The linker found the symbol in a library that only another library needs.
    is_unnamed = "undefined reference to symbol" in message or "DSO missing" in message
    if is_unnamed and (found := _UNNAMED_LIBRARY.search(facts.output)):
        return symbol_hints.how_to_link(found[1], facts)
    general = (text for pattern, text in _BY_MESSAGE.items() if re.search(pattern, message))
    if hint := facts.conventions.advise("message", message) or next(general, None):
        return hint
    if hint := _in_host_library(diagnostic, facts):
        return hint
    if symbol := undefined_symbol(message):
        return symbol_hints.explain(symbol, facts)
    for rule in (_missing_header, _missing_library, _unusable_input, _unknown_name, _newer_standard, _no_tab):
        if hint := rule(diagnostic, facts):
            return hint
    use = template_use(diagnostic, facts)
    return f"Look at {facts.short(use.file or '')}:{use.line}, which uses that template." if use else None


def template_use(diagnostic: Diagnostic, facts: HintFacts) -> Remark | None:
    """The user's line that instantiated the template in which the diagnostic arose."""
    notes = [note for note in diagnostic.notes or () if facts.is_own(note.file) and note.line]
    return next((note for note in notes if note.message.endswith(TEMPLATE_USES)), None)


def _in_host_library(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Explains why the compiler missed a header or a name although native/neutrino has it."""
    missing = find_missing(diagnostic)
    if missing and missing.kind == "header" and missing.word in facts.host_headers:
        return (
            f"Linux builds get {missing.word} through the workbench's compiler. Run that as $(CC) or $(CXX)."
        )
    if missing and missing.word in facts.host_names and UNKNOWN_NAME.search(diagnostic.message):
        header = facts.host_names[missing.word]
        # QNX has no such folders, so a program must not name them.
        is_inner = header.startswith(("neutrino/", "bits/"))
        return "Include its header." if is_inner else f"Include <{header}>, which declares {missing.word}."
    return None


def _missing_header(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Says where a missing header is, by the workspace's files and the platform's table."""
    found = MISSING_HEADER.search(diagnostic.message)
    if not (found and diagnostic.source.startswith("gcc")):
        return None
    header = found[1] or found[2]
    known = facts.conventions.advise("header", header)
    wanted = "/" + re.sub(r"^(\.\.?/)+", "", header.replace("\\", "/"))
    similar = [str(path) for path in facts.files if str(path).lower().endswith(wanted.lower())]
    if not similar:
        if re.fullmatch(r"(windows|winsock2?|conio|tchar|direct)\.h", header, re.IGNORECASE):
            return "That header is Windows's. Guard it with #ifdef _WIN32."
        hint = "Check its name. If it is a library's, install that for the target, or add its folder with -I."
        return known or hint
    if not (exact := [path for path in similar if path.endswith(f"/{header}")]):
        nearest = facts.short(similar[0])
        return known or f"The workspace has {nearest}. Spell its path and its capitals that way."
    folders = " or ".join(facts.short(path.removesuffix(f"/{header}")) for path in exact[:3])
    return f"{known or ''} The workspace has one in {folders}: add that folder with -I.".strip()


def _missing_library(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Says why a library was not found, by the linker's remarks, the platform's table and the workspace."""
    if not (found := MISSING_LIBRARY.search(diagnostic.message)):
        return None
    name = found[1]
    skipping = rf"skipping incompatible (.+) when searching for (-l)?{re.escape(name)}"
    if skipped := re.search(skipping, facts.output):
        return f"{facts.short(skipped[1])} is for another architecture. Get or build one for this target."
    if known := facts.conventions.advise("library", name):
        return known
    if name.startswith(":"):
        return "Check the file's name, and add its folder with -L."
    # Those that the linker would take come first.
    spelt = re.compile(rf"lib{re.escape(name)}\.(a|so(\.\d+)*)")
    files = sorted((path for path in facts.files if spelt.fullmatch(path.name)), key=lambda p: len(p.name))
    if name != (stem := re.sub(r"^lib|\.(a|so)$", "", name)) and not files:
        return f"-l adds lib and the ending by itself, so try -l{stem}."
    for path in files:
        if path.suffix == ".a" or (path.suffix == ".so" and "-static" not in facts.link_line.split()):
            return f"The workspace has {facts.short(path)}: add that folder with -L."
        if path.suffix != ".so":
            return f"-l{name} needs the name lib{name}.so. Make that a link to {facts.short(path)}."
    if "-static" in facts.link_line.split():
        return f"-static needs lib{name}.a. If the library is only shared, leave -static out."
    return "Check the name. Install the library for the target, or add its folder with -L."


def _unusable_input(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Says what a file that the linker refused is, by its first bytes."""
    if diagnostic.source != "linker":
        return None
    if _OTHER_ARCHITECTURE.search(diagnostic.message):
        return (
            "That object or library is for another architecture. If an earlier build left it, clean the "
            "project. Otherwise get one for this target."
        )
    found = re.match(r"(.+?): ?(file not recognized|file format not recognized)", diagnostic.message)
    if not found:
        return None
    path = facts.directory / found[1]
    with contextlib.suppress(OSError):
        if facts.is_own(str(path)) and path.is_file():
            with path.open("rb") as file:
                start = file.read(START_BYTES)
            if not start.startswith((b"\x7fELF", b"!<")) and (known := recognise(start)):
                return f"{facts.short(path)} is {known[0]}. Replace it with a library built for this target."
    return "It may be damaged, or for another system or architecture. Get or build one for this target."


def _unknown_name(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Explains an unknown name that is another system's, or that the flags hide."""
    if not (found := UNKNOWN_NAME.search(diagnostic.message)):
        return None
    name, conventions = found[found.lastindex or 0], facts.conventions
    is_c = Path(diagnostic.file or "").suffix in C_SUFFIXES
    if known := conventions.advise("name", name):
        return known
    if conventions.os == "linux" and is_c and re.fullmatch(_GNU_NAMES, name):
        return f"glibc declares {name} only with -D_GNU_SOURCE. Add that, and include its header."
    # g++ on Linux defines _GNU_SOURCE whatever the standard.
    can_hide = is_c or conventions.os == "qnx"
    if can_hide and re.fullmatch(f"{_POSIX_NAMES}|{_GNU_NAMES}", name) and facts.strict_standards != []:
        return _hidden_name(name, facts, is_c=is_c)
    return "Include its header, or declare it." if "implicit declaration" in diagnostic.message else None


def _hidden_name(name: str, facts: HintFacts, *, is_c: bool) -> str:
    add = f"add -D{facts.conventions.feature_macro}"
    own = [strict for strict in facts.strict_standards or () if not strict or ("++" in strict) != is_c]
    if not own:
        return f"Include its header. If that is there, a strict -std= hides {name}: {add}, or use a gnu one."
    instead = f"use -std=gnu{own[-1][1:]}" if own[-1] else "allow the compiler's extensions"
    return f"A strict -std= hides POSIX names such as {name}: {add}, or {instead}. Its header is needed too."


def _newer_standard(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Names the standard that brought a name which namespace std lacks."""
    for year, names in _SINCE_STANDARD.items():
        lacks = rf"'(?:std::)?({names})' (is not a member of 'std'|in namespace 'std'|has not been declared)"
        if found := re.match(lacks, diagnostic.message):
            return f"std::{found[1]} needs its header, and -std=gnu++{year} or later."
    return None


def _no_tab(diagnostic: Diagnostic, facts: HintFacts) -> str | None:
    """Explains a line that make cannot read because it begins with a space."""
    if not (diagnostic.message.startswith("missing separator") and facts.is_own(diagnostic.file)):
        return None
    lines = read_start(Path(diagnostic.file or "")).split("\n")[(diagnostic.line or 1) - 1 :]
    return "Begin each recipe line with a tab." if lines and lines[0].startswith((" ", "\xa0")) else None
