/* SPDX-License-Identifier: Apache-2.0 */
/* loader once|storm LIBRARY LIBRARY: library N allocates with mark N. */
#include "marked.h"

#include <atomic>
#include <cstring>
#include <dlfcn.h>
#include <stdexcept>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

namespace shop
{
template <typename Item> struct Shelf {
    static FRAME void stock(Item)
    {
        MARK(3); /* stock */
    }
};
} // namespace shop

static FRAME void visit(const char *path, int number)
{
    void *library = dlopen(path, RTLD_NOW);
    if (!library)
        abort();
    reinterpret_cast<void (*)(int)>(dlsym(library, "entry"))(number);
    dlclose(library);
    KEEP(0);
}

static FRAME void refuse()
{
    shop::Shelf<int>::stock(1);
    throw std::runtime_error("a message that is too long to be stored in place");
}

static void storm(char **paths)
{
    std::atomic<int> loading{2};
    std::vector<std::thread> threads;
    for (int number = 1; number <= 2; number++)
        threads.emplace_back([&, number] {
            for (int i = 0; i < 300; i++)
                visit(paths[number - 1], number);
            loading--;
        });
    threads.emplace_back([&] {
        for (int i = 0; i < 3000 && (loading || !i); i++)
            try {
                refuse();
            } catch (const std::exception &) {
            }
    });
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) {
            shop::Shelf<int>::stock(1);
            _exit(0);
        }
        wait(nullptr);
    }
    for (auto &thread : threads)
        thread.join();
}

int main(int, char **arguments)
{
    if (!strcmp(arguments[1], "storm")) {
        storm(arguments + 2);
        return 0;
    }
    for (int number = 1; number <= 2; number++) {
        visit(arguments[number + 1], number);
        unlink(arguments[number + 1]);
    }
    std::vector<char> bytes(777004); /* vector */
    KEEP(bytes.data());
    [](int item) FRAME {
        shop::Shelf<int>::stock(item); /* lambda */
        KEEP(0);
    }(1);
    return 0;
}
