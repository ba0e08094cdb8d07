"""Explains a symbol that the linker cannot find."""

import re
from functools import lru_cache
from pathlib import Path

from qnx_workbench.builds.diagnostics.hint_facts import HintFacts
from qnx_workbench.builds.diagnostics.missing import undefined_symbol
from qnx_workbench.builds.project.files import CXX_SUFFIXES, read_start

MAX_COMPARED_ERRORS = 500

_LIBRARIES = {
    r"(a?(sin|cos|tan)h?|atan2|sincos|sqrt|cbrt|pow|exp(2|m1)?|log(2|10|1p)?|floor|ceil|trunc|l?l?round"
    r"|l?l?rint|nearbyint|fmod|remainder|hypot|fmin|fmax|fma|fabs|erfc?|[lt]gamma)[fl]?": "m",
    r"v?slog2(c|f|fa|_(register|reset|set_default_buffer|[gs]et_verbosity))": "slog2",
    r"(de|in)flate(Init2?_|End|Reset)?|compress(2|Bound)|gz(open|read|write|close)|zlibVersion": "z",
    r"__atomic_\w+": "atomic",
    r"__gcov_\w+": "gcov",
}
# Every C++ library defines these.
_LANGUAGE_SUPPORT = re.compile(
    r"__gxx_personality_v0|__cxa_(\w+_(catch|exception)|(re)?throw|guard_\w+|pure_virtual)"
    r"|operator (new|delete)(\[\])?\((unsigned long|void\*)(, unsigned long)?\)|vtable for __cxxabiv1::.*"
)
_IN_BOTH_LIBRARIES = re.compile(
    r"(\w+ for )?std::(\w*exception\w*|bad_\w+|\w+_error|out_of_range|invalid_argument|\w*terminate|type_info"
    r"|nothrow)\b(?!.*cxx11)"
)


def how_to_link(library: str, facts: HintFacts) -> str:
    if f"-l{library}" in facts.link_line.split():
        return f"The link has -l{library}. Put it after the objects and libraries that use it."
    return (facts.link_advice.add_library if facts.link_advice else "Add -l{0} to ldflags.").format(library)


def explain(symbol: str, facts: HintFacts) -> str:
    """Returns the hint of the first rule that has one."""
    if symbol == "main":
        return "Add the source that defines main(), or -shared for a library."
    for rule in (_no_cxx_library, _filesystem, _two_cxx_libraries, _standard_library):
        if hint := rule(symbol, facts):
            return hint
    # A class's tables go beside its first virtual function that is not inline.
    if found := re.fullmatch(r"(vtable|typeinfo|VTT) for (.+)", symbol):
        also = " Or that file was compiled with -fno-rtti." if found[1] == "typeinfo" else ""
        return (
            f"No linked file defines the first virtual function of {found[2]} that is neither inline nor "
            f"pure. Define it, or add its source.{also}"
        )
    libraries = {**_LIBRARIES, **facts.conventions.symbol_libraries}
    known = (how_to_link(name, facts) for pattern, name in libraries.items() if re.fullmatch(pattern, symbol))
    return (
        _other_language(symbol, facts)
        or _in_a_source(symbol, facts)
        or facts.conventions.advise("name", symbol)
        or next(known, None)
        or _in_a_library(symbol, facts)
        or _by_its_form(symbol)
    )


def _no_cxx_library(symbol: str, facts: HintFacts) -> str | None:
    """Asks for the C++ driver when the link lacks something that every C++ library has."""
    is_cxx = _LANGUAGE_SUPPORT.fullmatch(symbol) or _is_standard(symbol)
    lacks_support = is_cxx and any(map(_LANGUAGE_SUPPORT.fullmatch, _all_undefined(facts, symbol)))
    return _link_as_cxx(facts) if lacks_support and not facts.links_as_cxx else None


def _filesystem(symbol: str, facts: HintFacts) -> str | None:
    """Names the library in which compilers of GCC 8's time keep std::filesystem."""
    name = _qualified_name(symbol)
    if name.startswith("std::__1::__fs::filesystem::") and facts.conventions.cxx_library == "libc++":
        return f"On QNX 7.1, std::filesystem is in a library of its own. {how_to_link('c++fs', facts)}"
    if re.match(r"std::(experimental::)?filesystem::", name) and not _is_mixed(facts, symbol):
        when = "std::experimental::filesystem" if "experimental" in name else "Before GCC 9, std::filesystem"
        return f"{when} is in a library of its own. {how_to_link('stdc++fs', facts)}"
    return None


def _two_cxx_libraries(symbol: str, facts: HintFacts) -> str | None:
    """Explains missing names of both libc++ and libstdc++, or of the one that is not the default."""
    usual = facts.conventions.cxx_library
    is_foreign = _is_standard(symbol) and _cxx_library_of(symbol) not in (usual, None)
    if not (is_foreign or ("std::" in symbol and _is_mixed(facts, symbol))):
        return None
    standard = list(filter(_cxx_library_of, filter(_is_standard, _all_undefined(facts, symbol))))
    cure = "Build both for one of them, with the same -stdlib."
    if facts.conventions.os == "qnx":
        cure = "Build both for one of them: the compiler's _cxx variant is libc++, and _gpp libstdc++."
    if not standard:
        return f"Some of the code was built for libc++, and some for libstdc++. {cure}"
    lacking = _cxx_library_of(standard[0])
    other = "libc++" if lacking == "libstdc++" else "libstdc++"
    return f"{_user_of(standard[0], facts)} was built for {lacking}, and the program for {other}. {cure}"


def _standard_library(symbol: str, facts: HintFacts) -> str | None:
    """Explains any other symbol of namespace std."""
    if not _is_standard(symbol):
        return None
    if facts.links_as_cxx:
        return (
            f"The C++ library in this link lacks it. {_user_of(symbol, facts)} may have been built by "
            "another compiler, or for another C++ library."
        )
    if facts.link_line:
        return _link_as_cxx(facts)
    return "It belongs to the C++ library. Check that the C++ driver, $(CXX), does the link."


def _other_language(symbol: str, facts: HintFacts) -> str | None:
    """Asks for extern "C" when C++ calls a function that is defined under its plain name, or the reverse."""
    name = _qualified_name(symbol)
    if not name.isidentifier():
        return None
    asked_by_cxx = name != symbol
    definers = [
        path
        for path, definition in _definitions(name, facts).items()
        if (path.suffix in CXX_SUFFIXES) != asked_by_cxx and not definition.startswith("static")
        if asked_by_cxx or not any('extern "C"' in text for text in _texts_around(path, facts))
    ]
    spelt = re.compile(re.escape(name) if asked_by_cxx else rf"_Z{len(name)}{name}.+")
    definers += [path for path, names in facts.exports.items() if any(map(spelt.fullmatch, names))]
    if not definers or len(_definitions(name, facts)) > sum(path in facts.sources for path in definers):
        return None
    defined, asked = ("C", "C++") if asked_by_cxx else ("C++", "C")
    return (
        f"{facts.short(definers[0])} defines {name} as {defined}, but {asked} code asks for it. "
        f'Declare it extern "C" where C++ sees it.'
    )


def _in_a_source(symbol: str, facts: HintFacts) -> str | None:
    """Names the one source, in the project or beside it, that has the text of a definition."""
    name = _qualified_name(symbol)
    if _is_template(symbol) or not re.fullmatch(r"[\w:~]+", name):
        return None
    definitions = _definitions(name, facts)
    if len(definitions) != 1:
        return None
    ((path, definition),) = definitions.items()
    if word := re.match(r"static|inline", definition):
        return f"{facts.short(path)} defines {name} as {word[0]}, which gives the linker no such symbol."
    if facts.is_direct and not any(word.endswith(str(path)) for word in facts.argv):
        return f"{facts.short(path)} defines {name}. Add that file to `sources`, or build its folder."
    compare = ", and that it matches the declaration" if name != symbol else ""
    return f"{facts.short(path)} has a definition of {name}. Check that it is compiled and linked{compare}."


def _in_a_library(symbol: str, facts: HintFacts) -> str | None:
    """Names a library in the workspace that exports the symbol, or for C++ one of the same name."""
    parts = _qualified_name(symbol).split("::")
    if not all(part.isidentifier() for part in parts):
        return None
    mangled = re.compile("_Z(NK?)?" + "".join(f"{len(part)}{part}" for part in parts) + ".+")
    for path, names in facts.exports.items():
        if symbol in names or (not symbol.isidentifier() and any(map(mangled.fullmatch, names))):
            what = "it" if symbol in names else "something of that name"
            cure = "Link with that, after the objects and libraries that use it."
            return f"{facts.short(path)} defines {what}. {cure}"
    return None


def _by_its_form(symbol: str) -> str:
    if _is_template(symbol):
        cure = "Move its body into the header, or instantiate it there."
        return f"No linked file instantiates that template. {cure}"
    if "::" in symbol and "(" not in symbol:
        cure = "A static member needs a definition outside its class, or `inline` since C++17."
        return f"No linked file defines that variable. {cure}"
    return "Add the source file or the library that defines it."


def _link_as_cxx(facts: HintFacts) -> str:
    if facts.link_advice:
        return facts.link_advice.use_cxx_driver
    library = facts.conventions.cxx_library.removeprefix("lib")
    return f"Some of the code is C++, but the C driver linked it. {how_to_link(library, facts)}"


def _all_undefined(facts: HintFacts, symbol: str) -> list[str]:
    messages = (diagnostic.message for diagnostic in facts.diagnostics[:MAX_COMPARED_ERRORS])
    return [*filter(None, map(undefined_symbol, messages)), symbol]


@lru_cache(maxsize=1024)
def _qualified_name(symbol: str) -> str:
    """`symbol` without its return type, template arguments and parameters."""
    name, count = re.sub(r"\[abi:\w+\]|(?<=operator)([^\w\s(]+|\(\))", "", symbol), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return name.partition("(")[0].rpartition(" ")[2] if "operator " not in name else name.partition("(")[0]


def _is_template(symbol: str) -> bool:
    return bool(re.search(r">(\(|::~?\w+(\(|$))", re.sub(r"operator[^\w(]+|(?<=\().*", "", symbol)))


def _is_standard(symbol: str) -> bool:
    name = _qualified_name(symbol)
    return name.startswith("std::") and not re.match(r"std::(__1::)?(hash|less|formatter)::", name)


def _cxx_library_of(symbol: str) -> str | None:
    """The C++ library that the symbol belongs to, or None if both have it."""
    if "std::__1::" in symbol:
        return "libc++"
    return None if _IN_BOTH_LIBRARIES.match(symbol) else "libstdc++"


def _is_mixed(facts: HintFacts, symbol: str) -> bool:
    """Whether the missing names show the inner namespaces of both C++ libraries."""
    symbols = " ".join(_all_undefined(facts, symbol))
    return "std::__1::" in symbols and "cxx11" in symbols


def _user_of(symbol: str, facts: HintFacts) -> str:
    """The library or object that the linker named on or before its first line about `symbol`."""
    lines = facts.output.partition(symbol)[0].split("\n")[-2:]
    named = re.findall(r"([^\s:(]+\.(?:a|o|so(?:\.\d+)*))(?:\(\S+\))?:", "\n".join(lines))
    return facts.short(named[-1]) if named and symbol in facts.output else "Some of the code"


def _definitions(name: str, facts: HintFacts) -> dict[Path, str]:
    """The first line that seems to begin a definition of the function, in each source that has one."""
    pattern = re.compile(rf"(?m)^(?:\w[^\n;(){{}}=]*?[\s*&])?{re.escape(name)}\s*\([^;{{}}]*\)[\w\s]*\{{")
    found = ((path, pattern.search(text)) for path, text in facts.sources.items() if name in text)
    return {path: match[0] for path, match in found if match}


def _texts_around(source: Path, facts: HintFacts) -> list[str]:
    """A source and the build's headers, any of which may give a function C's linkage."""
    headers = (
        path for path in (*facts.inputs.files, source.with_suffix(".h")) if path.suffix.startswith(".h")
    )
    return [facts.sources[source], *map(read_start, headers)]
