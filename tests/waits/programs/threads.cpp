// Hangs in the standard library's own words. The argument names one.
#include <condition_variable>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

template <typename Job> class Pool {
    std::vector<std::thread> workers;
    std::vector<Job> jobs;
    std::mutex lock;
    std::condition_variable changed;
    int idle = 0;
    bool stopping = false;

    void work() {
        std::unique_lock<std::mutex> held(lock);
        idle++;
        changed.wait(held, [this] { return stopping; });
    }

  public:
    explicit Pool(int size) {
        for (int i = 0; i < size; i++)
            workers.emplace_back([this] { work(); });
    }

    ~Pool() {
        for (bool told = false; !told; std::this_thread::yield()) {
            std::lock_guard<std::mutex> held(lock);
            told = stopping = idle == int(workers.size());
        }
        changed.notify_one();
        for (auto &worker : workers)
            worker.join();
    }
};

static int setting();
static int load_setting() { std::thread(setting).join(); return 1; }
static int setting() { static int value = load_setting(); return value; }

static void connect() {
    static std::once_flag connected;
    std::call_once(connected, connect);
}

int main(int, char **argv) {
    std::string name = argv[1];
    std::promise<int> answer;
    if (name == "pool")
        Pool<std::vector<std::string>> pool(6);
    if (name == "future")
        return answer.get_future().get();
    if (name == "static")
        return setting();
    if (name == "call_once")
        connect();
}
