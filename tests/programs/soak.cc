// Threads that allocate, throw, lock and start threads. It repeats its round from one line of input to the next.
#include <map>
#include <mutex>
#include <poll.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "step.h"

__attribute__((noipa)) static unsigned long descend(unsigned depth, unsigned seed)
{
    std::string name(20 + depth, static_cast<char>('a' + seed % 26));
    if (depth == 0 && seed % 5 == 0)
        throw std::runtime_error(name);
    return name[3] + (depth ? 3 * descend(depth - 1, seed) : seed);
}

static unsigned long one_round()
{
    std::mutex lock;
    std::map<unsigned, unsigned long> results;
    std::vector<std::thread> threads(3);
    for (unsigned first = 0; first < threads.size(); first++)
        threads[first] = std::thread([&, first] {
            for (unsigned seed = first; seed < 120; seed += 3) {
                unsigned long result;
                try {
                    result = descend(seed % 7, seed);
                } catch (const std::runtime_error &error) {
                    result = strlen(error.what());
                }
                std::lock_guard<std::mutex> held(lock);
                results[seed] = result;
            }
        });
    unsigned long sum = 0;
    for (auto &thread : threads)
        thread.join();
    for (auto &each : results)
        sum = sum * 31 + each.second;
    return sum;
}

int main()
{
    unsigned long first = one_round();
    say("ready");
    for (char line[LINE_SIZE]; hear(line); hear(line)) {
        unsigned long faults = 0;
        pollfd input = {STDIN_FILENO, POLLIN, 0};
        say("going");
        do
            faults += one_round() != first;
        while (poll(&input, 1, 0) == 0);
        say("%lu faults, %lx", faults, first);
    }
}
