// Common mistakes in C++. The argument names the function to run.
#include <cstdlib>
#include <cstring>
#include <cxxabi.h>
#include <functional>
#include <map>
#include <memory>
#include <pthread.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

#define OPAQUE __attribute__((noipa))

volatile long sink;
OPAQUE static long number(long value) { return value; }
template <class T> OPAQUE static T *hidden(T *value) { return value; }
OPAQUE static void fail() { throw std::runtime_error("no reply"); }

struct Sensor {
    virtual ~Sensor() {}
    virtual int read() = 0;
    OPAQUE int poll() { return read() + 1; }
    OPAQUE int channel() const {
        return id;
    }
    int id = 3;
};
struct Lidar : Sensor { int read() override { return 1; } };
struct Radar : Sensor {
    int read() override { return 2; }
    std::vector<int> *tracks;
};

// std::terminate

static void pure_virtual() {
    struct Base : Sensor { ~Base() { sink = poll(); } };
    struct Whole : Base { int read() override { return 1; } } whole;
}
static void deleted_virtual() { abi::__cxa_deleted_virtual(); }
static void unjoined() {
    std::thread worker(pause);
}
static void reassigned() {
    std::thread worker(pause);
    worker = std::thread(pause);
    worker.detach();
}
OPAQUE static void promises() noexcept { fail(); }
static void through_noexcept() {
    try { promises(); } catch (...) {}
}
struct Flusher { OPAQUE ~Flusher() { fail(); } };
static void in_destructor() {
    try { Flusher flusher; } catch (...) {}
}
static void bare_rethrow() { throw; }
static void terminates() { std::terminate(); }
static void uncaught() { fail(); }
static void uncaught_in_thread() { std::thread(fail).join(); }
static void thrown_number() { throw 7; }
static void own_exception() {
    struct Stalled : std::runtime_error { using runtime_error::runtime_error; };
    throw Stalled("motor 2");
}
static void too_much() { hidden(new char[number(1L << 60)]); }
static void negative_size() { sink = std::vector<int>(number(-1)).size(); }
static void missing_key() { sink = std::map<int, int>().at(4); }
static void empty_function() { std::function<void()>()(); }
static void joined_twice() {
    std::thread worker([] {});
    worker.join();
    worker.join();
}
static void aborts_in_catch() {
    try { fail(); } catch (...) { abort(); }
}
static void own_terminate() {
    std::set_terminate([] { abort(); });
    fail();
}
static void swallowed_cancel() {
    std::thread([] { try { pthread_exit(nullptr); } catch (...) {} }).join();
}
static void checked_index() {
    std::vector<int> gains(2);
    sink = gains[number(5)];
}

// Objects

static void null_this() { sink = hidden<Sensor>(nullptr)->channel(); }
static void null_virtual() {
    Sensor *sensor = hidden<Sensor>(nullptr);
    sink = sensor->read();
}
static void moved_from() {
    auto owner = std::make_unique<Lidar>();
    auto taker = std::move(*hidden(&owner));
    sink = owner->id;
}
static void deleted_object() {
    Sensor *sensor = new Lidar;
    delete hidden(sensor);
    sink = sensor->read();
}
static void cleared_object() {
    Sensor *sensor = new Lidar;
    std::memset((void *)hidden(sensor), 0, sizeof(Lidar));
    sink = sensor->read();
}
static void wrong_downcast() {
    struct { Lidar lidar; double range = 12.5; } mounted;
    Radar *radar = static_cast<Radar *>(hidden<Sensor>(&mounted.lidar));
    sink = radar->tracks->size();
}
static void empty_vector() {
    std::vector<int> gains;
    sink = *hidden(&gains)->data();
}
static void erased_while_walking() {
    std::map<int, int> jobs{{1, 1}, {2, 2}, {3, 3}};
    for (auto job = jobs.begin(); job != jobs.end(); ++job)
        jobs.erase(job);
}
static void deleted_twice() {
    int *count = new int;
    delete hidden(count);
    delete count;
}
static void in_global_destructor() {
    static struct Registry {
        ~Registry() { sink = hidden<Sensor>(nullptr)->channel(); }
    } registry;
}

#define CASE(name) if (!std::strcmp(words[1], #name)) hidden(name)();

int main(int, char **words) {
    CASE(pure_virtual) CASE(deleted_virtual) CASE(unjoined) CASE(reassigned) CASE(through_noexcept)
    CASE(in_destructor) CASE(bare_rethrow) CASE(terminates) CASE(uncaught) CASE(uncaught_in_thread)
    CASE(thrown_number) CASE(own_exception) CASE(too_much) CASE(negative_size) CASE(missing_key)
    CASE(empty_function) CASE(joined_twice) CASE(aborts_in_catch) CASE(own_terminate) CASE(swallowed_cancel)
    CASE(checked_index) CASE(null_this) CASE(null_virtual) CASE(moved_from) CASE(deleted_object)
    CASE(cleared_object) CASE(wrong_downcast) CASE(empty_vector) CASE(erased_while_walking) CASE(deleted_twice)
    CASE(in_global_destructor)
}
