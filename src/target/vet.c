#include "target/vet.h"

static bool vet_on(Target *target, Db *db, bool survey, Intent intent, GError **error)
{
    const TargetKind *kind = target->kind;
    Connections connections = {.schema = target->schema, .db = db};
    /* A worker would close a broken connection, which is not its own here. */
    bool ok = !db_is_broken(db) || fail(error, ERROR_CONNECTION, "MySQL: the connection was lost");
    ok = ok && (!survey || !kind->survey || kind->survey(target, &connections, true, error)) &&
         (!kind->prepare || kind->prepare(target, &connections, intent, error));
    connections.db = NULL;
    connections_clear(&connections);
    return ok;
}

bool vet_target(Schema *schema, const Section *section, Db *db, bool survey, Target **target,
                GError **error)
{
    *target = target_open(schema, section, db, error);
    return *target && vet_on(*target, db, survey, INTENT_REMOVE, error);
}

bool vet_undo(Target *target, Db *db, GError **error)
{
    return vet_on(target, db, false, INTENT_UNDO, error);
}
