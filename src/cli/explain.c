#include "cli/explain.h"

#include "base/text.h"
#include "cli/history.h"
#include "run/explain.h"
#include "run/report.h"

static bool flag_at(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static void print_follow(const json_t *users, const json_t *follow)
{
    const char *first = json_string_value(json_array_get(users, 0));
    const char *second = json_string_value(json_array_get(users, 1));
    puts("follow");
    if (second) {
        printf("  %s %s %s\n", first, flag_at(follow, "follows") ? "follows" : "does not follow",
               second);
        printf("  %s %s %s\n", second,
               flag_at(follow, "followed_back") ? "follows" : "does not follow", first);
    } else {
        printf("  %s has friends: %s, followers: %s, following: %s\n", first,
               text_count((uint64_t)json_integer_at(follow, "friends")).text,
               text_count((uint64_t)json_integer_at(follow, "followers")).text,
               text_count((uint64_t)json_integer_at(follow, "following")).text);
    }
    for (size_t i = 0; i < json_array_size(users); i++)
        if (json_is_false(json_array_get(json_object_get(follow, "live"), i)))
            printf("  %s is missing or not live in [users], so these follows count for nothing\n",
                   json_string_value(json_array_get(users, i)));
    if (flag_at(follow, "excluded"))
        puts("  a row of an [exclude] table forbids their friendship");
    if (second)
        printf("  so they are %s\n", flag_at(follow, "friends") ? "friends" : "not friends");
    if (flag_at(follow, "vetoed"))
        puts("  a row vetoes adding the pair, so it is not added where it is absent");
}

static void print_relation(const json_t *relation)
{
    const json_t *ends = json_object_get(relation, "ends"), *end;
    const char *filter = json_text_at(relation, "filter");
    uint64_t count = (uint64_t)json_integer_at(relation, "count");
    size_t index;
    printf("%s%s%s\n  `%s` has ", json_text_at(relation, "name"), filter ? " where " : "",
           filter ? filter : "", json_text_at(relation, "table"));
    if (json_array_size(ends) == 2)
        fputs(count ? "a live row" : "no live row", stdout);
    else
        printf("%s live %s%s", text_count(count).text,
               flag_at(relation, "by_rows") ? "row" : "pair", count == 1 ? "" : "s");
    json_array_foreach (ends, index, end)
        printf(" %s %s = %s", index ? "and" : "with", json_text_at(end, "column"),
               json_text_at(end, "id"));
    putchar('\n');
    json_array_foreach (ends, index, end)
        if (!flag_at(end, "live"))
            printf("  %s is missing or not live in %s, so its rows count for nothing\n",
                   json_text_at(end, "id"), json_text_at(end, "entity"));
}

static void print_entry(const json_t *entry)
{
    const char *member = json_text_at(entry, "member"), *verdict = json_text_at(entry, "verdict");
    json_int_t have = json_integer_at(entry, "have"), want = json_integer_at(entry, "want");
    printf("  %s%s%s: ", json_text_at(entry, "owner"), member ? " -> " : "", member ? member : "");
    if (g_str_equal(verdict, "locked"))
        puts("the application is changing it; ask again");
    else if (g_str_equal(verdict, "uncached"))
        puts(member ? "not cached, which its mode allows" : "has no row or key");
    else if (!member && json_text_at(entry, "problem"))
        printf("should be %" JSON_INTEGER_FORMAT ", but %s\n", want,
               json_text_at(entry, "problem"));
    else if (!member && have != want)
        printf("%" JSON_INTEGER_FORMAT ", but should be %" JSON_INTEGER_FORMAT "\n", have, want);
    else if (!member)
        printf("%" JSON_INTEGER_FORMAT ", right\n", have);
    else if (have > 1)
        printf("present %" JSON_INTEGER_FORMAT " times, %s\n", have, verdict);
    else
        printf("%s, %s%s\n", have ? "present" : "absent", verdict,
               flag_at(entry, "too_old") ? ": it is not among the newest" : "");
}

static void print_explanation(const json_t *result)
{
    const json_t *users = json_object_get(result, "users");
    const char *name;
    json_t *target, *entry;
    size_t index;
    if (json_object_get(result, "follow"))
        print_follow(users, json_object_get(result, "follow"));
    json_array_foreach (json_object_get(result, "relations"), index, entry)
        print_relation(entry);
    json_object_foreach (json_object_get(result, "targets"), name, target) {
        const json_t *entries = json_object_get(target, "entries");
        bool counter =
            json_array_size(entries) && !json_text_at(json_array_get(entries, 0), "member");
        puts(name);
        if (json_text_at(target, "error"))
            printf("  cannot be read: %s\n", json_text_at(target, "error"));
        else if (json_array_size(users) == 1 && !counter)
            printf("  %s right, counting both ends\n",
                   text_count((uint64_t)json_integer_at(target, "right")).text);
        json_array_foreach (entries, index, entry)
            print_entry(entry);
        if (json_integer_at(target, "more"))
            printf(
                "  and %s more that are not right; mutuald check --user --list prints them all\n",
                text_count((uint64_t)json_integer_at(target, "more")).text);
    }
    json_t *change = json_object_get(result, "last_change");
    if (json_text_at(result, "journal_error")) {
        printf("\n%s\n", json_text_at(result, "journal_error"));
    } else if (json_is_null(change)) {
        puts("\nNo run in the history has touched this.");
    } else {
        g_autofree char *started = history_time(json_integer_at(change, "started"));
        printf("\nLast touched by run %" JSON_INTEGER_FORMAT " of %s:\n  ",
               json_integer_at(change, "run"), started);
        history_print_change(change);
    }
}

ExitStatus command_explain(Invocation *invocation, GError **error)
{
    if (!command_parse(invocation, NULL, 1, 2, error))
        return EXIT_USAGE;
    g_autoptr(Config) config = config_load(invocation->config_path, error);
    g_autoptr(json_t) result =
        config ? explain_perform(config, invocation->argv[1],
                                 invocation->argc > 2 ? invocation->argv[2] : NULL, error)
               : NULL;
    if (!result)
        return EXIT_FAILED;
    if (invocation->json)
        command_print_json(result);
    else
        print_explanation(result);
    const char *name;
    json_t *target;
    json_object_foreach (json_object_get(result, "targets"), name, target)
        if (json_text_at(target, "error"))
            return EXIT_FAILED;
    return EXIT_OK;
}
