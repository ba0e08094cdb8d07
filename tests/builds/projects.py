"""Small projects, shaped like real ones."""

import subprocess
from pathlib import Path

HELLO = '#include <stdio.h>\nint main(void) { puts("hello"); return 0; }\n'
SOCKET = "#include <sys/socket.h>\nint main(void) { return socket(AF_UNIX, SOCK_STREAM, 0) < 0; }\n"
QNX_PROGRAM = """\
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/neutrino.h>
int main(int count, char **words) {
    char name[4];
    if (count > 1) return MsgSend(ChannelCreate(0), words[1], 1, name, sizeof name);
    strlcpy(name, "qnx neutrino", sizeof name);
    printf("%d %s\\n", EOK, name);
    return 0;
}
"""

# A shared library in a subfolder, a generated header, and a program that prints what it was built with.
SOURCES = {
    "lib/answer.h": "int answer(void);\n",
    "lib/answer.c": '#include "answer.h"\nint answer(void) { return 42; }\n',
    "app/main.c": """\
#include <stdio.h>
#include "answer.h"
#include "version.h"
#ifndef EXTRA
#define EXTRA 0
#endif
int main(void) { printf("%s %d %d\\n", VERSION, answer(), EXTRA); return 0; }
""",
}
CMAKE_PROJECT = SOURCES | {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.16)
project(demo C)
set(LABEL plain CACHE STRING "")
configure_file(version.h.in version.h)
add_subdirectory(lib)
add_executable(app app/main.c)
target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR})
target_link_libraries(app answer)
install(TARGETS app DESTINATION bin)
""",
    "version.h.in": '#define VERSION "@LABEL@"\n',
    "lib/CMakeLists.txt": """\
add_library(answer SHARED answer.c)
set_target_properties(answer PROPERTIES VERSION 1.2.3 SOVERSION 1)
target_include_directories(answer PUBLIC .)
""",
}
MAKE_PROJECT = SOURCES | {
    "Makefile": """\
CC = gcc -std=gnu11
CFLAGS = -Wall
server: app/main.o lib/libanswer.so
\t$(CC) -o $@ app/main.o -Llib -lanswer '-Wl,-rpath,$$ORIGIN/lib' $(LDLIBS)
app/main.o: app/main.c version.h
\t$(CC) $(CFLAGS) -I. -Ilib -c app/main.c -o $@
version.h:
\techo '#define VERSION "made"' > $@
lib/libanswer.so: lib/answer.c
\t$(MAKE) -C lib
install: server
\tmkdir -p "$(DESTDIR)/usr/bin" && cp server "$(DESTDIR)/usr/bin"
""",
    "lib/Makefile": "libanswer.so: answer.c\n\t$(CC) -fPIC -shared -o $@ answer.c\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def programs(result):
    assert result["ok"], result
    return [artifact for artifact in result["artifacts"] if artifact["interpreter"]]


def names(result):
    assert result["ok"], result
    return sorted(Path(artifact["path"]).name for artifact in result["artifacts"])


def output_of(result, **options):
    """What the build's only program prints."""
    (program,) = programs(result)
    return subprocess.run([program["path"]], capture_output=True, text=True, check=True, **options).stdout
