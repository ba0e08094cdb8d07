"""Which expressions on a line of C could have caused its fault. Pure."""

import re

_CHAIN = r"[A-Za-z_]\w*(?:(?:->|\.)\w+|\[\w+\])*"
_DIVISOR = re.compile(rf"[/%]=?\s*({_CHAIN})(?![\w(\[.]|->)")
_DIVISION = re.compile(r"[/%](?!=?\s*\d)")
_NOT_CODE = re.compile(r'"(?:\\.|[^"\\])*"|/\*.*?(?:\*/|$)|//.*')
_BRANCH = re.compile(r"\?|&&|\|\||\b(if|else|while|for)\b")
_COMPUTED_POINTER = re.compile(r"\)\s*(->|\[)|\[[^\]]*[^\w\]][^\]]*\]\s*->|\*\s*\w*\(")


def divisors(line: str) -> list[str]:
    code = _NOT_CODE.sub("", line)
    names = _DIVISOR.findall(code)
    return _surely_used(code, names, has_unreadable=len(_DIVISION.findall(code)) > len(names))


def pointers(line: str, *, in_callee: bool) -> list[str]:
    """Returns what the line dereferences, outermost first, and its arguments if a callee faulted."""
    code, names = _NOT_CODE.sub("", line), []
    for chain in re.finditer(_CHAIN, code):
        names += [chain[0][: step.start()] for step in re.finditer(r"->|\[", chain[0])]
        before, after = code[: chain.start()].rstrip(), code[chain.end() :].lstrip()
        is_starred = re.search(r"(?:^|[^\w\s)\]]|\breturn|\*\s*\))\s*\*$", before)
        is_argument = in_callee and before.endswith(("(", ",")) and after.startswith((")", ","))
        if (is_starred or is_argument) and chain[0] not in ("NULL", "nullptr"):
            names.append(chain[0])
    return _surely_used(code, names, has_unreadable=bool(_COMPUTED_POINTER.search(code)))


def elements(line: str) -> list[tuple[str, str]]:
    """Returns each array that the line indexes, with the index as written."""
    code = _NOT_CODE.sub("", line)
    found = []
    for chain in re.finditer(_CHAIN, code):
        for bracket in re.finditer(r"\[", code[chain.start() : chain.end() + 1]):
            at = chain.start() + bracket.start()
            if index := re.match(r"\[([^\[\]]+)\]", code[at:]):
                found.append((code[chain.start() : at], index[1].strip()))
    return list(dict.fromkeys(found))


def variables(line: str) -> list[str]:
    """Returns the plain names that the line uses, without members and the names that it declares."""
    code = _NOT_CODE.sub("", line)
    declared = re.findall(r"(?<!return)(?<!else)(?<=[\w>])(?: +[*&]*|[*&]+ +)(\w+) *[=({;]", code)
    declared += re.findall(r"\} *(\w+) *;", code)
    names = re.findall(r"(?<![\w.])(?<!->)[A-Za-z_]\w*", code)
    return [name for name in dict.fromkeys(names) if name not in declared]


def _surely_used(code: str, names: list[str], *, has_unreadable: bool) -> list[str]:
    """Drops the names that a branch may have skipped; all, if an unreadable operand may be the cause."""
    names = list(dict.fromkeys(names))
    if not _BRANCH.search(code):
        return names
    return [] if has_unreadable else [name for name in names if not _is_tested(code, name)]


def _is_tested(code: str, name: str) -> bool:
    whole = rf"(?<![\w.])(?<!->){re.escape(name)}(?![\w.\[]|->)"
    tests = (
        rf"(?<![*/%])(?<![/%] ){whole}\s*(\?|&&|\|\||[=!]=|>)",
        rf"(!|[=!]=|&&|\|\||\b(if|while)\s*\()\s*{whole}",
    )
    return any(re.search(test, code) for test in tests)
