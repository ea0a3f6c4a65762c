#include "init/spider_tables.h"

#include <inttypes.h>

#include "store/mysql/sql.h"

enum { MOST_SHARDS = 1024, LEAST_DIFFERENCES = 20 };

/* A row is in the shard whose number is `first` + `column` MOD `count`. */
typedef struct {
    const Column *column; /* NULL if no such rule fits */
    uint64_t count, first;
} Rule;

static uint64_t number_of(const Sample *shard, const char *stem)
{
    return g_ascii_strtoull(shard->table->name + strlen(stem), NULL, 10);
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    return b ? common_divisor(b, a % b) : a;
}

/* The greatest count that fits: the first four of eight shards would also fit four. */
static Rule rule_try(const char *stem, const GPtrArray *shards, unsigned place, uint64_t first)
{
    uint64_t count = 0, differences = 0, highest = 0;
    for (size_t i = 0; i < shards->len; i++) {
        const Sample *shard = shards->pdata[i];
        highest = number_of(shard, stem) - first;
        int64_t value, before = -1;
        for (size_t row = 0; place < shard->profiles->len && row < shard->rows->count; row++) {
            if (!sample_number(shard, shard->rows, row, place, &value) || value < 0 ||
                (uint64_t)value < highest)
                return (Rule){};
            count = common_divisor((uint64_t)value - highest, count);
            differences += value != before;
            before = value;
        }
    }
    bool fits = count > highest && count <= MOST_SHARDS && differences >= LEAST_DIFFERENCES;
    return (Rule){fits ? sample_column(shards->pdata[0], place) : NULL, count, first};
}

/* Row numbers that are given out in turns would fit too, but no new row can be placed by one. */
static Rule rule_find(const char *stem, const GPtrArray *shards)
{
    const Sample *sample = shards->pdata[0];
    Rule found = {};
    for (uint64_t first = 0; first <= MIN(number_of(sample, stem), 1); first++) {
        for (unsigned place = 0; place < sample->profiles->len; place++) {
            Rule rule = sample_column(sample, place)->type == COLUMN_INTEGER
                            ? rule_try(stem, shards, place, first)
                            : (Rule){};
            if (rule.column && (!found.column || found.column->auto_increment))
                found = rule;
        }
    }
    return found;
}

static void append_column(GString *sql, const Column *column)
{
    g_string_append_printf(sql, "\n  %s %s", column->quoted, column->full_type);
    if (column->collation)
        g_string_append_printf(sql, " COLLATE %s", column->collation);
    g_string_append(sql, column->nullable ? " NULL" : " NOT NULL");
    if (column->default_sql)
        g_string_append_printf(sql, " DEFAULT %s", column->default_sql);
    if (column->self_updating)
        g_string_append(sql, " ON UPDATE CURRENT_TIMESTAMP");
    g_string_append(sql, column->auto_increment ? " AUTO_INCREMENT," : ",");
}

/* Each shard keeps its keys unique only among its own rows. */
static void append_index(GString *sql, const Index *index, const Column *key)
{
    g_autoptr(GString) columns = g_string_new(NULL);
    for (size_t i = 0; i < index->columns->len; i++) {
        const Column *column = index->columns->pdata[i];
        if (column->generated)
            return;
        sql_separate(columns, 0, ", ");
        g_string_append(columns, column->quoted);
    }
    if (index->unique && !g_ptr_array_find(index->columns, key, NULL))
        g_string_append_printf(columns, ", %s", key ? key->quoted : "...");
    if (index->primary)
        g_string_append_printf(sql, "\n  PRIMARY KEY (%s),", columns->str);
    else
        g_string_append_printf(sql, "\n  %sKEY %s (%s),", index->unique ? "UNIQUE " : "",
                               index->quoted, columns->str);
}

static void append_partitions(GString *sql, const char *stem, const GPtrArray *shards, Rule rule)
{
    const Sample *lowest = shards->pdata[0];
    int digits = (int)(strlen(lowest->table->name) - strlen(stem));
    uint64_t first = rule.column ? rule.first : number_of(lowest, stem);
    uint64_t end =
        rule.column ? first + rule.count : number_of(shards->pdata[shards->len - 1], stem) + 1;
    for (uint64_t number = first, seen = 0; number < MIN(end, first + MOST_SHARDS); number++) {
        bool here = seen < shards->len && number_of(shards->pdata[seen], stem) == number;
        g_autofree char *options = g_strdup_printf("srv \"%s\", table \"%s%0*" PRIu64 "\"",
                                                   here ? "here" : "other", stem, digits, number);
        seen += here;
        g_string_append_printf(sql, "%s\n  PARTITION p%" PRIu64 " VALUES IN (%" PRIu64 ") COMMENT ",
                               number > first ? "," : "", number, number - first);
        sql_append_text(sql, bytes_of(options));
    }
}

void spider_tables_remark(Draft *draft, const char *stem, const GPtrArray *shards)
{
    const Table *table = ((const Sample *)shards->pdata[0])->table;
    const Table *last = ((const Sample *)shards->pdata[shards->len - 1])->table;
    Rule rule = rule_find(stem, shards);
    g_autofree char *how =
        rule.column
            ? g_strdup_printf("Each sampled row is in the shard that %s MOD %" PRIu64 " picks.",
                              rule.column->quoted, rule.count)
            : g_strdup("The sampled rows do not show how the application picks a shard: write "
                       "its rule and its column in place of the dots.");
    draft_remark(draft, "`%s` to `%s` are %u shards of one table. %s", table->name, last->name,
                 shards->len, how);
    g_autofree char *name = g_strndup(stem, strlen(stem) - (g_str_has_suffix(stem, "_") ? 1 : 0));
    g_autoptr(GString) sql = g_string_new("CREATE TABLE ");
    sql_append_name(sql, name);
    g_string_append(sql, " (");
    for (size_t i = 0; i < table->columns->len; i++)
        if (!((const Column *)table->columns->pdata[i])->generated)
            append_column(sql, table->columns->pdata[i]);
    for (size_t i = 0; i < table->indexes->len; i++)
        if (((const Index *)table->indexes->pdata[i])->whole)
            append_index(sql, table->indexes->pdata[i], rule.column);
    /* Mode 2 leaves new row numbers to the shards, which also give out the application's. */
    g_string_append(g_string_truncate(sql, sql->len - 1),
                    "\n) ENGINE = SPIDER COMMENT 'wrapper \"mysql\", auto_increment_mode \"3\"'");
    if (rule.column)
        g_string_append_printf(sql, "\nPARTITION BY LIST (%s MOD %" PRIu64 ") (",
                               rule.column->quoted, rule.count);
    else
        g_string_append(sql, "\nPARTITION BY LIST (...) (");
    append_partitions(sql, stem, shards, rule);
    draft_remark_sql(draft, g_string_append(sql, ");")->str);
}

void spider_tables_remark_servers(Draft *draft)
{
    draft_remark(draft,
                 "Not covered: tables that are split into shards. To cover them, run the lines "
                 "that begin with #> on a MariaDB server that has the Spider plugin, then run "
                 "mutuald init on that server. First fill in the dots: `here` is the server that "
                 "was read now, and `other` has any shards that were not found on it.");
    for (const char *const *name = (const char *const[]){"here", "other", NULL}; *name; name++) {
        g_autofree char *sql = g_strdup_printf(
            "CREATE SERVER %s FOREIGN DATA WRAPPER mysql\n"
            "  OPTIONS (HOST '...', PORT 3306, USER '...', PASSWORD '...', DATABASE '...');",
            *name);
        draft_remark_sql(draft, sql);
    }
}
