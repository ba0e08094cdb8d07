#include <catch2/catch.hpp>
#include <unistd.h>

#include <fstream>

TEST_CASE("passes, with [odd] *signs* & \"more\"") { puts("<TestCase not=xml"); CHECK(1 + 1 == 2); }
TEST_CASE("fails") {
    int sum = 1 + 2;
    CHECK(sum == 4);  // fails here
}
TEST_CASE("crashes") {
    volatile int *nowhere = nullptr;
    *nowhere = 1;  // crashes here
}
TEST_CASE("hangs") {
    for (;;) sleep(1);  // hangs here
}
TEST_CASE("exits") { exit(0); }  // exits here
TEST_CASE("reads, [again]") {
    int answer = 0;
    std::ifstream("data/answer.txt") >> answer;
    CHECK(answer == 42);
}
// Version 2 cannot skip.
TEST_CASE("should fail", "[!shouldfail]") { CHECK(false); }
