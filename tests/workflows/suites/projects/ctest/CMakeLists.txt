# Each of ctest's properties, on the program of the Meson sample.
cmake_minimum_required(VERSION 3.22)
project(sample C)
enable_testing()
add_executable(plain EXCLUDE_FROM_ALL ../meson/plain.c ../meson/answer.c)
file(WRITE ${CMAKE_BINARY_DIR}/made/answer.txt 42)

function(check name)
  cmake_parse_arguments(PARSE_ARGV 1 "" "" "" "RUN;WITH")
  add_test(NAME ${name} COMMAND ${_RUN})
  if(_WITH)
    set_tests_properties(${name} PROPERTIES ${_WITH})
  endif()
endfunction()

check(folder RUN plain read WITH WORKING_DIRECTORY ${CMAKE_BINARY_DIR}/made)
check(will_fail RUN plain 3 WITH WILL_FAIL ON)
check(will_not_fail RUN plain 0 WITH WILL_FAIL ON)
check(will_fail_but_crashes RUN plain crash WITH WILL_FAIL ON)
check(matches RUN plain say WITH ENVIRONMENT SAID=a{1} ENVIRONMENT_MODIFICATION SAID=string_append:b
      PASS_REGULAR_EXPRESSION "^a{1}[a-c]\n$")
check(matches_not RUN plain say hello WITH PASS_REGULAR_EXPRESSION bye)
check(forbidden RUN plain say ERROR WITH FAIL_REGULAR_EXPRESSION "ERR(OR)?")
check(skip_status RUN plain 5 WITH SKIP_RETURN_CODE 5)
check(skip_text RUN plain say unsupported WITH SKIP_REGULAR_EXPRESSION unsup)
check(disabled RUN plain 1 WITH DISABLED ON)
check(required RUN plain 0 WITH REQUIRED_FILES absent.txt)
check(no_such_tool RUN no-such-tool)

check(stop_server RUN sh -c "kill $(cat server)" WITH FIXTURES_CLEANUP server)
check(client RUN sh -c "kill -0 $(cat server) && test -d made/more" WITH FIXTURES_REQUIRED server LABELS remote)
check(start_server RUN sh -c "sleep 600 >/dev/null 2>&1 & echo $! > server" WITH FIXTURES_SETUP server)
check(make_folder RUN ${CMAKE_COMMAND} -E make_directory made/more WITH FIXTURES_SETUP server)
check(broken_setup RUN plain 1 WITH FIXTURES_SETUP broken)
check(needs_broken RUN plain 0 WITH FIXTURES_REQUIRED broken)

# Each fails if it meets another. $PLACE is the same folder on every target.
set(ALONE "mkdir \"$PLACE/$0\" && sleep 0.1 && rmdir \"$PLACE/$0\"")
foreach(number 1 2 3)
  check(locked${number} RUN sh -c "${ALONE}" bus WITH RESOURCE_LOCK bus LABELS apart)
  check(serial${number} RUN sh -c "${ALONE}" bus WITH RUN_SERIAL ON LABELS apart)
endforeach()

check(forbidden_on_stderr RUN sh -c "echo ERROR >&2" WITH FAIL_REGULAR_EXPRESSION "^ERROR")
check(required_later RUN plain 0 WITH REQUIRED_FILES absent.txt DEPENDS folder)
file(WRITE ${CMAKE_BINARY_DIR}/windows.sh "#!/bin/sh\r\nset -e\r\nfalse\r\necho done\r\n")
file(CHMOD ${CMAKE_BINARY_DIR}/windows.sh PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
check(windows RUN ${CMAKE_BINARY_DIR}/windows.sh)
file(WRITE ${CMAKE_BINARY_DIR}/runs.cmake "execute_process(COMMAND ./plain 0 COMMAND_ERROR_IS_FATAL ANY)")
check(on_target RUN ${CMAKE_COMMAND} -P runs.cmake)

# CMake's own checks need the host's source tree.
file(WRITE ${CMAKE_BINARY_DIR}/check.cmake "file(READ ${CMAKE_SOURCE_DIR}/../meson/answer.c text)")
check(on_host RUN ${CMAKE_COMMAND} -P check.cmake)
