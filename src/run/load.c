#include "run/load.h"

#include "base/clock.h"
#include "base/text.h"
#include "truth/spellings.h"

enum { COUNTED_BYTES = 1 << 20 };

/* Nobody knows yet how much the ids will need, so under a small limit they get it all. */
static int64_t load_allowance(const Job *job)
{
    return MAX((int64_t)job->memory - (96 << 20), 0) / 2;
}

static Reading *load_add(Load *load, Job *job, const PairTable *source, Allowance *allowance)
{
    Reading *reading = reading_new(&job->context, allowance);
    g_ptr_array_add(load->all, reading);
    if (source)
        reading_plan_table(reading, source, NULL);
    return reading;
}

static void load_add_targets(Load *load, Job *job, bool remote)
{
    for (size_t i = 0; i < host_targets(&job->host); i++) {
        Target *target = job_target(job, i);
        if (target->remote == remote && !job->host.tallies[i].failed)
            target->kind->scan(target,
                               load->targets[i] = load_add(load, job, NULL, &load->allowance));
    }
}

bool relation_feeds_only_counters(const Schema *schema, const Relation *relation)
{
    for (size_t i = 0; i < schema->targets->len; i++) {
        const Target *target = schema->targets->pdata[i];
        if (target_relation(target) == relation &&
            (target->shape != SHAPE_COUNT || target->meaning.holds == HOLDS_FRIENDS))
            return false;
    }
    return true;
}

static uint64_t load_estimate(const Job *job)
{
    const Schema *schema = job->host.schema;
    g_autoptr(GPtrArray) sources = schema_truth_tables(schema);
    uint64_t rows = 0;
    for (size_t i = 0; i < sources->len; i++)
        rows += ((const PairTable *)sources->pdata[i])->table->estimated_rows;
    for (size_t i = 0; i < schema->targets->len; i++) {
        const Target *target = job_target(job, i);
        uint64_t follows =
            target->shape == SHAPE_COUNT ? 0 : target_relation(target)->rows->table->estimated_rows;
        rows += target->source ? target->source->table->estimated_rows
                               : follows / (target->section->holds == HOLDS_FRIENDS ? 2 : 1);
    }
    return rows;
}

static uint64_t rows_read(const Reading *reading)
{
    return reading ? reading->rows + reading->nulls + reading->strangers : 0;
}

static void load_count(Load *load, Job *job)
{
    const Schema *schema = job->host.schema;
    for (size_t i = 0; i < schema->relations->len; i++) {
        const Relation *relation = schema_relation_at(schema, i);
        const Reading *reading = load->relations[i];
        uint64_t *sizes = job->host.truth_sizes[i];
        sizes[PART_ROWS] = rows_read(reading);
        sizes[PART_FROM] = rows_read(load->entities[ids_space(relation->from->ids)]);
        sizes[PART_TO] = rows_read(load->entities[ids_space(relation->to->ids)]);
        if (reading && relation == schema->follow)
            job->null_follows = reading->nulls;
        if (reading && reading->strangers)
            notes_add(schema->notes, NULL, NULL,
                      "%s %s rows hold something that is not an id, and were ignored",
                      text_count(reading->strangers).text, section_name(relation->section));
    }
    for (size_t i = 0; i < job->host.schema->targets->len; i++) {
        Reading *reading = load->targets[i];
        if (!reading)
            continue;
        job->host.tallies[i].strangers += reading->nulls + reading->strangers;
        if (job_target(job, i)->source && job->host.tallies[i].strangers)
            notes_add(job->host.schema->notes, NULL, NULL,
                      "%s: ignored %s rows with a NULL or unreadable id",
                      job_target(job, i)->section->name,
                      text_count(job->host.tallies[i].strangers).text);
        if (reading->error) {
            host_fail_target(&job->host, job_target(job, i), &reading->error);
            load->targets[i] = NULL;
        }
    }
}

static bool check_numbers(Job *job, GError **error)
{
    const Schema *schema = job->host.schema;
    g_autoptr(GPtrArray) sources = schema_truth_tables(schema);
    bool ok = true;
    for (size_t i = 0; ok && i < sources->len; i++)
        ok = spellings_check_numbers(schema, sources->pdata[i], error);
    for (size_t i = 0; ok && i < schema->targets->len; i++)
        ok = spellings_check_numbers(schema, job_target(job, i)->source, error);
    return ok;
}

Load *load_perform(Job *job, GError **error)
{
    Schema *schema = job->host.schema;
    control_begin_phase(job->control, PHASE_LOAD, load_estimate(job));
    g_autoptr(Load) load = g_new0(Load, 1);
    load->allowance.bytes = load_allowance(job);
    load->all = g_ptr_array_new_with_free_func((GDestroyNotify)reading_free);
    load->excludes = g_ptr_array_new();
    load->counted.bytes = COUNTED_BYTES;
    for (size_t i = 0; i < schema->targets->len; i++) {
        const Relation *relation = target_relation(job_target(job, i));
        if (!load->relations[relation->index])
            load->relations[relation->index] = load_add(
                load, job, relation->rows,
                relation_feeds_only_counters(schema, relation) ? &load->counted : &load->allowance);
    }
    for (size_t i = 0; i < schema->entities->len; i++) {
        const Entity *entity = schema->entities->pdata[i];
        if (entity->rows)
            load->entities[ids_space(entity->ids)] =
                load_add(load, job, entity->rows, &load->allowance);
    }
    for (size_t i = 0; i < schema->excludes->len; i++)
        g_ptr_array_add(load->excludes,
                        load_add(load, job, schema->excludes->pdata[i], &load->allowance));
    load_add_targets(load, job, false);
    reading_start_tables(&job->context);
    load_add_targets(load, job, true);
    if (!pool_wait(job->context.pool, error))
        return NULL;
    load->finished = clock_monotonic();
    load_count(load, job);
    load->users = ids_count(schema->ids);
    schema->loaded = true;
    return connections_join_spellings(&job->lead, error) && check_numbers(job, error)
               ? g_steal_pointer(&load)
               : NULL;
}

void load_free(Load *load)
{
    g_ptr_array_unref(load->excludes);
    g_ptr_array_unref(load->all);
    g_free(load);
}

bool load_make_room(Load *load, const Job *job, uint64_t wanted, uint64_t *room, GError **error)
{
    uint64_t ids = ids_memory(job->host.schema->ids);
    for (size_t i = 0;; i++) {
        uint64_t used = ids + (uint64_t)(load_allowance(job) - load->allowance.bytes);
        *room = job->memory - MIN(used, job->memory);
        if (*room >= wanted || i == load->all->len)
            return true;
        if (!spool_evict(((Reading *)load->all->pdata[i])->edges, error))
            return false;
    }
}
