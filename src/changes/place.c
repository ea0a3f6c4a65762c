#include "changes/place.h"

bool place_load(State *state, const char *name, json_t **value, GError **error)
{
    g_autofree char *text = NULL;
    bool ok = state_get(state, name, &text, error);
    *value = text ? json_loads(text, 0, NULL) : NULL;
    if (text && !*value)
        *value = json_object();
    return ok;
}

bool place_store(State *state, const char *name, const json_t *value, GError **error)
{
    g_autofree char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
    return state_set(state, name, text, error);
}

json_t *place_of_end(Db *db, const Config *config, GError **error)
{
    BinlogPosition end;
    g_autofree char *server = binlog_identity(db, error);
    if (!server || !binlog_find_end(db, &end, error))
        return NULL;
    g_autofree char *sections = config_describe_data(config);
    g_autofree char *data = g_strconcat(config->mysql.database, sections, NULL);
    g_autoptr(json_t) place = json_pack("{so sI}", "server", json_printable(server), "config",
                                        (json_int_t)(bytes_hash(bytes_of(data)) >> 1));
    return place_moved(place, &end);
}

json_t *place_moved(const json_t *place, const BinlogPosition *position)
{
    json_t *moved = json_deep_copy(place);
    json_object_update_new(moved, json_pack("{so sI sI}", "file", json_printable(position->file),
                                            "offset", (json_int_t)position->offset, "born",
                                            (json_int_t)position->born));
    return moved;
}

bool place_position(const json_t *place, BinlogPosition *position)
{
    const char *file;
    json_int_t offset, born;
    if (json_unpack((json_t *)place, "{ss sI sI}", "file", &file, "offset", &offset, "born",
                    &born) != 0)
        return false;
    *position = (BinlogPosition){.offset = (uint32_t)offset, .born = (uint32_t)born};
    return *file && position->offset == offset && position->born == born &&
           g_strlcpy(position->file, file, sizeof position->file) < sizeof position->file;
}

bool place_shares(const json_t *a, const json_t *b, const char *what)
{
    return place_position(a, &(BinlogPosition){}) && place_position(b, &(BinlogPosition){}) &&
           json_equal(json_object_get(a, what), json_object_get(b, what));
}
