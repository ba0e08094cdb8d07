"""Small programs that print one word, which shows whose bytes ran."""

import subprocess

SAYS = "#include <stdio.h>\n{}\nint main(void) {{ puts(WORD); return 0; }}\n"
SERVICE = "#include <unistd.h>\nint main(void) { pause(); }\n"
DEFINE = '#define WORD "{}"\n'
FLAG = "WORD_FLAG = -DWORD='\"{}\"'\n"
LIBRARY = 'const char *word(void) {{ return "{}"; }}\n'
USES_LIBRARY = SAYS.format("const char *word(void);\n#define WORD word()")
# Every object depends on every edit, as it would with complete rules.
RULE = "app: main.c FORCE\n\t@$(GATE)\n\t$(CC) -o $@ main.c $(WORD_FLAG) {}\nFORCE:\n"


def gcc(folder, *words, source):
    subprocess.run(
        ["gcc", "-x", "c", "-", "-x", "none", *words], input=source.encode(), cwd=folder, check=True
    )


def program(workspace, word):
    gcc(workspace, "-o", "prog", source=SAYS.format(DEFINE.format(word)))
