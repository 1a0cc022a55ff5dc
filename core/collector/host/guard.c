/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Lets the run outlive a plugin that crashes or hangs. The plugin is dropped, the event that it
 * was given goes on to the other subscribers, and the guarded work is abandoned. This is a best
 * effort: if the plugin left the heap unusable, the collector dies and the supervisor says so.
 */
#include "host/state.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const int guarded_signals[] = {SIGSEGV, SIGBUS,  SIGILL,        SIGFPE,
                                      SIGABRT, SIGTRAP, MS_HANG_SIGNAL};

/* A signal handler has no argument to carry these. */
static struct {
    struct ms_host *host;
    sigjmp_buf *recovery;
    ms_instance *volatile crashed_plugin;
    volatile sig_atomic_t signal;
} guarded;

/* The event in dispatch and its parts may lie on the stack that the jump gives up. */
static void save_event(struct ms_bus *bus)
{
    static ms_event event;
    static ms_tensor tensor;
    static int64_t shape[MS_MAX_RANK];
    static char text[MS_MAX_TEXT + 1];
    if (!bus->event || bus->event == &event)
        return;
    event = *bus->event;
    bus->event = &event;
    /* Larger ones are on the heap, where they stay. */
    if (event.text && strlen(event.text) < sizeof text)
        event.text = memmove(text, event.text, strlen(event.text) + 1);
    if (event.kind == MS_FINDING || !event.tensor)
        return;
    tensor = *event.tensor;
    event.tensor = &tensor;
    if (tensor.rank && tensor.rank <= MS_MAX_RANK)
        tensor.shape = memmove(shape, tensor.shape, tensor.rank * sizeof *shape);
}

static ms_instance *running_plugin(void)
{
    if (!guarded.recovery || syscall(SYS_gettid) != getpid())
        return NULL;
    uint32_t number = atomic_load(&guarded.host->heartbeat->calling);
    ms_instance *plugin = guarded.host->core.next;
    while (plugin && plugin->number != number)
        plugin = plugin->next;
    return plugin;
}

/* Async-signal-safe: all other work follows the jump. */
static void on_fault(int number)
{
    ms_instance *plugin = running_plugin();
    if (!plugin || plugin->crashed) {
        if (number == MS_HANG_SIGNAL)
            return;
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    plugin->crashed = true;
    guarded.crashed_plugin = plugin;
    guarded.signal = number;
    save_event(&guarded.host->ledger.bus);
    siglongjmp(*guarded.recovery, 1);
}

static void drop_plugin(ms_instance *plugin, int number)
{
    struct ms_host *host = plugin->host;
    if (number == MS_HANG_SIGNAL)
        ms_fail(plugin, "the plugin hung, and was dropped");
    else
        ms_fail(plugin, "the plugin crashed with signal %d (%s), and was dropped", number,
                strsignal(number));
    ms_bus_resume(&host->ledger.bus);
    host->ledger.bus.draining = false;
    ms_host_enter(&host->core);
}

static void install_handlers(void)
{
    /* A stack of its own, as the fault may be a stack overflow. */
    static char stack[128 * 1024];
    static bool installed;
    if (installed)
        return;
    installed = true;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = on_fault,
                               .sa_flags = SA_ONSTACK | SA_NODEFER | SA_RESTART};
    sigset_t unblocked;
    sigemptyset(&unblocked);
    for (size_t at = 0; at < MS_COUNT(guarded_signals); at++) {
        sigaction(guarded_signals[at], &action, NULL);
        sigaddset(&unblocked, guarded_signals[at]);
    }
    sigprocmask(SIG_UNBLOCK, &unblocked, NULL);
}

bool ms_host_guard(struct ms_host *host, void (*work)(void *context), void *context)
{
    install_handlers();
    sigjmp_buf recovery;
    sigjmp_buf *outer = guarded.recovery;
    guarded.host = host;
    guarded.recovery = &recovery;
    if (sigsetjmp(recovery, 0)) {
        /* If a later subscriber crashes on the same event, that jumps here again. */
        drop_plugin(guarded.crashed_plugin, guarded.signal);
        guarded.recovery = outer;
        return false;
    }
    work(context);
    guarded.recovery = outer;
    return true;
}
