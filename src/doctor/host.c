/* What mutuald needs of its host. Nothing is created: doctor may be run by another user. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "config/cron.h"
#include "config/defaults.h"
#include "doctor/parts.h"
#include "store/state/state.h"

enum { NEXT_RUNS = 3, LOW_SPACE_MEGABYTES = 100 };

static char *nearest_existing(const char *path)
{
    char *nearest = g_strdup(path);
    while (!g_file_test(nearest, G_FILE_TEST_EXISTS) && strlen(nearest) > 1) {
        g_autofree char *absent = nearest;
        nearest = g_path_get_dirname(absent);
    }
    return nearest;
}

/* Whether `folder` can be written to, or made. */
static bool examine_folder(Findings *findings, Level level, const char *subject, const char *folder)
{
    g_autofree char *nearest = nearest_existing(folder);
    if (!g_file_test(nearest, G_FILE_TEST_IS_DIR)) {
        findings_add(findings, level, subject, NULL, "%s is not a directory; name another place",
                     nearest);
        return false;
    }
    if (faccessat(AT_FDCWD, nearest, W_OK | X_OK, AT_EACCESS) == 0)
        return true;
    const char *cause = g_strerror(errno);
    g_autofree char *quoted = g_shell_quote(folder);
    g_autofree char *fix = g_strdup_printf("install -d -m 700 -o %u %s", geteuid(), quoted);
    findings_add(findings, level, subject, fix, "the user %s cannot write to %s: %s",
                 g_get_user_name(), nearest, cause);
    return false;
}

static void examine_state(Findings *findings, const char *folder)
{
    if (!examine_folder(findings, LEVEL_PROBLEM, "[state]", folder))
        return;
    g_autoptr(GError) error = NULL;
    g_autofree char *paused = NULL;
    g_autofree char *file = g_build_filename(folder, STATE_FILE, NULL);
    g_autoptr(State) state =
        g_file_test(file, G_FILE_TEST_EXISTS) ? state_open(folder, &error) : NULL;
    if (state)
        state_get(state, STATE_PAUSED, &paused, &error);
    if (error)
        findings_take(findings, "[state]", &error);
    else
        findings_add(findings, LEVEL_OK, "[state]", NULL, "%s can be written", folder);
    if (paused)
        findings_add(findings, LEVEL_WARNING, "[state]", "mutualctl resume",
                     "unattended runs are paused: %s", paused);
    g_autofree char *nearest = nearest_existing(folder);
    struct statvfs disk;
    if (statvfs(nearest, &disk) == 0 && disk.f_bavail * disk.f_frsize >> 20 < LOW_SPACE_MEGABYTES)
        findings_add(findings, LEVEL_WARNING, "[state]", NULL,
                     "%s has under %d MB free, and a repair stops when its journal cannot grow",
                     nearest, LOW_SPACE_MEGABYTES);
}

static void examine_secret(Findings *findings, const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0 || !(status.st_mode & S_IROTH))
        return;
    g_autofree char *quoted = g_shell_quote(path);
    g_autofree char *fix = g_strconcat("chmod o-rwx ", quoted, NULL);
    findings_add(findings, LEVEL_WARNING, "passwords", fix, "in %s can be read by every user",
                 path);
}

static void examine_privacy(Findings *findings, const Config *config)
{
    const Server *mysql = &config->mysql, *redis = &config->redis;
    bool from_defaults = g_strcmp0(mysql->password, defaults_value(mysql, "password")) == 0;
    if ((mysql->password && !mysql->password_file && !from_defaults) ||
        (redis->password && !redis->password_file) ||
        (redis->sentinel_password && !redis->sentinel_password_file))
        examine_secret(findings, config->path);
    examine_secret(findings, defaults_path(mysql, "password"));
    const char *names[] = {mysql->password_file, redis->password_file,
                           redis->sentinel_password_file};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = names[i] ? config_secret_path(config, names[i]) : NULL;
        examine_secret(findings, path);
    }
}

static void examine_schedule(Findings *findings, const Config *config)
{
    g_autoptr(Cron) cron = cron_new(config->schedule, config->timezone, NULL);
    int64_t slot = clock_wall();
    for (int i = 0; cron && i < NEXT_RUNS && (slot = cron_next(cron, slot)) != CRON_NEVER; i++) {
        g_autofree char *text = cron_format(cron, slot);
        json_array_append_new(findings->next_runs, json_string(text));
    }
    if (json_array_size(findings->next_runs) == 0)
        findings_add(findings, LEVEL_OK, "[daemon]", NULL, "the schedule is off");
}

void doctor_host(Findings *findings, const Config *config)
{
    examine_state(findings, config->state_dir);
    if (config->metrics_file) {
        g_autofree char *folder = g_path_get_dirname(config->metrics_file);
        examine_folder(findings, LEVEL_WARNING, "[daemon]", folder);
    }
    examine_privacy(findings, config);
    examine_schedule(findings, config);
}
