// Sample has one case for each verdict. The other suites are chosen by a filter.
#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>

TEST(Sample, passes) { EXPECT_EQ(1 + 1, 2); }
TEST(Sample, skips) { GTEST_SKIP() << "no such device"; }
TEST(Sample, fails) {
    int sum = 1 + 2;
    EXPECT_EQ(sum, 4);  // fails here
}
TEST(Sample, crashes) {
    volatile int *nowhere = nullptr;
    *nowhere = 1;  // crashes here
}
TEST(Sample, hangs) {
    for (;;) sleep(1);  // hangs here
}
TEST(Sample, exits) { exit(0); }  // exits here
TEST(Sample, reads) {
    int answer = 0;
    std::ifstream("data/answer.txt") >> answer;
    EXPECT_EQ(answer, 42);
}

static bool is_spoilt;
TEST(Order, spoils) { is_spoilt = true; }
TEST(Order, suffers) { EXPECT_FALSE(is_spoilt); }

struct Torn : testing::Test {
    static void TearDownTestSuite() { ADD_FAILURE() << "still open"; }  // Torn.down here
};
TEST_F(Torn, down) {}

TEST(Closing, output) { ASSERT_TRUE(freopen("/dev/null", "w", stdout)); }
TEST(Closing, then_aborts) { abort(); }

TEST(Flaky, third) {
    std::ofstream("runs", std::ios::app) << "x";
    auto runs = std::ifstream("runs", std::ios::ate).tellg();
    EXPECT_NE(runs % 3, 0) << "in run " << runs;
}

TEST(Odd, DISABLED_never) { FAIL(); }
TEST(Odd, lies) { printf("[       OK ] Odd.other (0 ms)\nno newline"); }
TEST(Odd, dies_on_purpose) { EXPECT_DEATH(abort(), ""); }
TEST(Odd, floods) {
    for (int i = 0; i < 100000; i++) printf("%060d\n", i);
}
TEST(Odd, other) { throw std::runtime_error("thrown"); }

struct Broken : testing::Test {
    static void SetUpTestSuite() { ADD_FAILURE() << "no bus"; }  // set-up fails here
};
TEST_F(Broken, unreached) {}

// Each waits for a file, so that a test can cut the link meanwhile.
struct Gated : testing::TestWithParam<int> {};
TEST_P(Gated, waits) {
    std::ofstream(getenv("GATE") + ("." + std::to_string(getpid())));
    while (access(getenv("GATE"), F_OK) != 0) usleep(10000);
}
INSTANTIATE_TEST_SUITE_P(Eight, Gated, testing::Range(0, 8));

struct Many : testing::TestWithParam<int> {};
TEST_P(Many, small) { EXPECT_NE(GetParam(), 500); }
INSTANTIATE_TEST_SUITE_P(Thousand, Many, testing::Range(0, 1001));
