#!/bin/sh
# Stands for a test program that the host cannot run, while CMake asks it for its cases.
# It lists one case, whose name holds the words that choose cases. ctest.py turns that back into the program.

program=$1
shift
form= out=/dev/stdout chosen= version=1
while [ $# -gt 0 ]; do
    case $1 in
        --gtest_list_tests) form=googletest ;;
        --gtest_output=json:*) out=${1#*:} ;;
        --list-test-names-only) form=counted ;;
        --list-tests|--list-test-cases) form=${form:-names} ;;
        --list-test-suites) exit 0 ;;
        --list-reporters) echo "automake compact console json junit sonarqube tap teamcity xml"; exit 1 ;;
        --reporter) shift; case $1 in json) form=json ;; json::*) form=json version=2 ;; esac ;;
        --out) shift; out=$1 ;;
        --order|--verbosity) shift ;;
        *) chosen=$chosen$(printf '%s\0' "$1" | od -An -v -tx1 | tr -d ' \n') ;;
    esac
    shift
done

name=QnxWorkbench.Cases${chosen}_
case $form in
    googletest)
        printf 'QnxWorkbench.\n  %s\n' "${name#*.}"
        [ "$out" = /dev/stdout ] || printf '{"tests": 1, "name": "AllTests", "testsuites": [%s]}\n' \
            "{\"name\": \"QnxWorkbench\", \"tests\": 1, \"testsuite\": [{\"name\": \"${name#*.}\"}]}" > "$out" ;;
    counted) echo "$name"; exit 1 ;;
    names) echo "$name" ;;
    json) printf '{\n"version": %s,\n"listings": {\n"tests": [\n{\n"name": "%s",\n"tags": []\n}\n]\n}\n}\n' \
        "$version" "$name" > "$out" ;;
    *)
        said="${program##*/} is for the target, and the host cannot run it."
        said="$said Set CMAKE_CROSSCOMPILING_EMULATOR to \"qnx-workbench;exec;-t;TARGET;--\" in a toolchain file."
        case $program in
            # try_run() would take any status for the program's own answer.
            */cmTC_*) echo "CMake Error: The program of a try_run(), $said" >> "/proc/$PPID/fd/2"; kill "$PPID" ;;
            *) echo "error: $said" >&2 ;;
        esac
        exit 126 ;;
esac
