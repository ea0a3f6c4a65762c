#include "cli/progress.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/text.h"

constexpr int BAR_WIDTH = 24;

const char *progress_step(const Progress *progress)
{
    static const char *const steps[PHASES] = {"starting", "reading", "comparing", "adding up",
                                              "rechecking"};
    return steps[progress->phase];
}

void progress_draw(const Progress *progress)
{
    struct winsize window;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) != 0)
        return;
    double share = progress->total ? (double)progress->done / (double)progress->total : 0;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s [", progress_step(progress));
    for (int i = 0; i < BAR_WIDTH; i++)
        g_string_append_c(line, i < (int)(share * BAR_WIDTH) ? '#' : '.');
    g_string_append_printf(line, "] %3.0f%%", share * 100);
    if (*progress->throttled)
        g_string_append_printf(line, "  waiting: %s", progress->throttled);
    else if (*progress->waiting)
        g_string_append_printf(line, "  waiting: %s", progress->waiting);
    else if (progress->seconds_left >= 0)
        g_string_append_printf(line, "  %s left", text_duration(progress->seconds_left).text);
    char shown[256];
    text_copy(shown, line->str, window.ws_col ? MIN(window.ws_col, sizeof shown) : 80);
    fprintf(stderr, "\r%s\033[K", shown);
}

void progress_erase(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}
