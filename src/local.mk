noinst_LIBRARIES = libmutuald.a
bin_PROGRAMS = mutuald mutualctl

libmutuald_a_SOURCES = \
	src/base/backoff.h \
	src/base/bytes.c src/base/bytes.h \
	src/base/clock.c src/base/clock.h \
	src/base/error.c src/base/error.h \
	src/base/huge.h \
	src/base/json.h \
	src/base/log.c src/base/log.h \
	src/base/notes.c src/base/notes.h \
	src/base/pool.c src/base/pool.h \
	src/base/socket_canceller.c src/base/socket_canceller.h \
	src/base/spool.c src/base/spool.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/changes/columns.c src/changes/columns.h \
	src/changes/faults.c src/changes/faults.h \
	src/changes/place.c src/changes/place.h \
	src/changes/statement.c src/changes/statement.h \
	src/changes/tables.c src/changes/tables.h \
	src/changes/watched.c src/changes/watched.h \
	src/config/config.c src/config/config.h \
	src/config/cron.c src/config/cron.h \
	src/config/defaults.c src/config/defaults.h \
	src/config/ini.c src/config/ini.h \
	src/config/option_file.c src/config/option_file.h \
	src/config/options.c src/config/options.h \
	src/config/sections.c src/config/sections.h \
	src/config/server.c \
	src/config/types.h \
	src/config/validate.c src/config/validate.h \
	src/config/value.c \
	src/daemon/admin.c src/daemon/admin.h \
	src/daemon/agenda.c src/daemon/agenda.h \
	src/daemon/commands.c src/daemon/commands.h \
	src/daemon/core.h \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/dispatch.c src/daemon/dispatch.h \
	src/daemon/mailbox.c src/daemon/mailbox.h \
	src/daemon/metrics.c src/daemon/metrics.h \
	src/daemon/queued_run.c src/daemon/queued_run.h \
	src/daemon/request.c src/daemon/request.h \
	src/daemon/state_writer.c src/daemon/state_writer.h \
	src/daemon/status.c src/daemon/status.h \
	src/daemon/survey.c src/daemon/survey.h \
	src/daemon/watch.c src/daemon/watch.h \
	src/doctor/doctor.c src/doctor/doctor.h \
	src/doctor/findings.c src/doctor/findings.h \
	src/doctor/grants.c \
	src/doctor/host.c \
	src/doctor/parts.h \
	src/doctor/redis.c \
	src/doctor/replication.c \
	src/doctor/tables.c \
	src/engine/apply.c src/engine/apply.h \
	src/engine/change.c src/engine/change.h \
	src/engine/engine.c src/engine/engine.h \
	src/engine/engine_guard.c \
	src/engine/engine_perform.c \
	src/engine/engine_private.h \
	src/engine/engine_take.c \
	src/engine/engine_wait.c \
	src/engine/guard.c src/engine/guard.h \
	src/engine/host.c src/engine/host.h \
	src/engine/later_look.c src/engine/later_look.h \
	src/engine/observe.c src/engine/observe.h \
	src/engine/owners.c src/engine/owners.h \
	src/engine/pace.c src/engine/pace.h \
	src/engine/queue.c src/engine/queue.h \
	src/engine/slice.c src/engine/slice.h \
	src/engine/stale.c src/engine/stale.h \
	src/engine/suspect.c src/engine/suspect.h \
	src/engine/undo.c src/engine/undo.h \
	src/engine/undo_batch.c src/engine/undo_batch.h \
	src/engine/undo_order.c src/engine/undo_order.h \
	src/graph/adjacency.c src/graph/adjacency.h \
	src/graph/edges.c src/graph/edges.h \
	src/graph/id.c src/graph/id.h \
	src/graph/ids.c src/graph/ids.h \
	src/graph/pairs.c src/graph/pairs.h \
	src/init/cap.c src/init/cap.h \
	src/init/count_fit.c \
	src/init/count_match.h \
	src/init/count_names.c \
	src/init/count_owners.c \
	src/init/count_parts.h \
	src/init/count_search.c \
	src/init/draft.c src/init/draft.h \
	src/init/drift.c src/init/drift.h \
	src/init/explanation.c src/init/explanation.h \
	src/init/family.c \
	src/init/family_counts.c \
	src/init/fit.c \
	src/init/guess.c src/init/guess.h \
	src/init/hint.c src/init/hint.h \
	src/init/init.c src/init/init.h \
	src/init/key_sample.c src/init/key_sample.h \
	src/init/named_values.c src/init/named_values.h \
	src/init/offer.c src/init/offer.h \
	src/init/offer_cache.c \
	src/init/offer_counter.c \
	src/init/offer_pages.c \
	src/init/offer_rows.c \
	src/init/offer_table.c \
	src/init/proof.c src/init/proof.h \
	src/init/propose.c src/init/propose.h \
	src/init/propose_target.c src/init/propose_target.h \
	src/init/reference.c src/init/reference.h \
	src/init/relation.c \
	src/init/roster.c \
	src/init/sample.c src/init/sample.h \
	src/init/shards.c src/init/shards.h \
	src/init/spider_tables.c src/init/spider_tables.h \
	src/init/study.c src/init/study.h \
	src/init/surprise.c src/init/surprise.h \
	src/init/trait.c src/init/trait.h \
	src/run/audit.c src/run/audit.h \
	src/run/compare.c src/run/compare.h \
	src/run/control.c src/run/control.h \
	src/run/explain.c src/run/explain.h \
	src/run/gather.c src/run/gather.h \
	src/run/held.c src/run/held.h \
	src/run/history.c src/run/history.h \
	src/run/job.c src/run/job.h \
	src/run/job_host.c \
	src/run/lease.c src/run/lease.h \
	src/run/load.c src/run/load.h \
	src/run/memory.c src/run/memory.h \
	src/run/primary.c src/run/primary.h \
	src/run/recover.c src/run/recover.h \
	src/run/report.c src/run/report.h \
	src/run/report_print.c \
	src/run/request.h \
	src/run/run.c src/run/run.h \
	src/run/scan.c src/run/scan.h \
	src/run/summary.c src/run/summary.h \
	src/run/swapped.c src/run/swapped.h \
	src/run/throttle.c src/run/throttle.h \
	src/run/undo.c src/run/undo.h \
	src/run/workers.c src/run/workers.h \
	src/store/binlog/binlog.c src/store/binlog/binlog.h \
	src/store/binlog/cursor.h \
	src/store/binlog/event.c src/store/binlog/event.h \
	src/store/binlog/row.c \
	src/store/mysql/activity.c src/store/mysql/activity.h \
	src/store/mysql/db.c src/store/mysql/db.h \
	src/store/mysql/db_connect.c \
	src/store/mysql/db_errors.c \
	src/store/mysql/db_private.h \
	src/store/mysql/db_tls.c src/store/mysql/db_tls.h \
	src/store/mysql/replica.c src/store/mysql/replica.h \
	src/store/mysql/replica_filters.c src/store/mysql/replica_filters.h \
	src/store/mysql/spider.c src/store/mysql/spider.h \
	src/store/mysql/sql.c src/store/mysql/sql.h \
	src/store/mysql/status.c src/store/mysql/status.h \
	src/store/mysql/table.c src/store/mysql/table.h \
	src/store/mysql/wait_killer.c src/store/mysql/wait_killer.h \
	src/store/redis/cluster.c src/store/redis/cluster.h \
	src/store/redis/info.c src/store/redis/info.h \
	src/store/redis/link.c src/store/redis/link.h \
	src/store/redis/memory.c src/store/redis/memory.h \
	src/store/redis/nodes.c src/store/redis/nodes.h \
	src/store/redis/pipeline.c src/store/redis/pipeline.h \
	src/store/redis/redis.c src/store/redis/redis.h \
	src/store/redis/replica.c src/store/redis/replica.h \
	src/store/redis/socket.c src/store/redis/socket.h \
	src/store/redis/value.c src/store/redis/value.h \
	src/store/redis/walk.c \
	src/store/state/journal.c src/store/state/journal.h \
	src/store/state/profile.c src/store/state/profile.h \
	src/store/state/retries.c src/store/state/retries.h \
	src/store/state/state.c src/store/state/state.h \
	src/store/state/state_private.h \
	src/suggest/candidates.c src/suggest/candidates.h \
	src/suggest/common.c src/suggest/common.h \
	src/suggest/follows.c src/suggest/follows.h \
	src/suggest/input.c src/suggest/input.h \
	src/suggest/load.c src/suggest/load.h \
	src/suggest/names.c src/suggest/names.h \
	src/suggest/network.c src/suggest/network.h \
	src/suggest/output.c src/suggest/output.h \
	src/suggest/question.h \
	src/suggest/skew.c src/suggest/skew.h \
	src/target/kinds.c src/target/kinds.h \
	src/target/redis/cache.c src/target/redis/cache.h \
	src/target/redis/cache_gather.c \
	src/target/redis/cache_read.c \
	src/target/redis/cache_scan.c \
	src/target/redis/cache_survey.c \
	src/target/redis/changes.c src/target/redis/changes.h \
	src/target/redis/format.c src/target/redis/format.h \
	src/target/redis/sets.c \
	src/target/redis/sets_newest.c \
	src/target/redis/sets_write.c \
	src/target/redis/values.c \
	src/target/sql/copied.c src/target/sql/copied.h \
	src/target/sql/counter.c \
	src/target/sql/edit.c src/target/sql/edit.h \
	src/target/sql/flag.c \
	src/target/sql/insert.c \
	src/target/sql/locks.c src/target/sql/locks.h \
	src/target/sql/new_row.c \
	src/target/sql/restore.c \
	src/target/sql/rows.c src/target/sql/rows.h \
	src/target/sql/table.c src/target/sql/table.h \
	src/target/sql/table_vet.c \
	src/target/sql/writes.c src/target/sql/writes.h \
	src/target/target.c src/target/target.h \
	src/target/vet.c src/target/vet.h \
	src/truth/collation.c src/truth/collation.h \
	src/truth/counts.c src/truth/counts.h \
	src/truth/entity.h \
	src/truth/lookup.c src/truth/lookup.h \
	src/truth/overview.c src/truth/overview.h \
	src/truth/pages.c \
	src/truth/pair_table.c src/truth/pair_table.h \
	src/truth/reading.c src/truth/reading.h \
	src/truth/reciprocity.c src/truth/reciprocity.h \
	src/truth/relation.h \
	src/truth/schema.c src/truth/schema.h \
	src/truth/spellings.c src/truth/spellings.h \
	src/truth/truth.c src/truth/truth.h \
	src/truth/values.c src/truth/values.h \
	src/watch/feed.c src/watch/feed.h \
	src/watch/keys.c src/watch/keys.h \
	src/watch/remote_reader.c src/watch/remote_reader.h \
	src/watch/repair.c src/watch/repair.h \
	src/watch/session.c src/watch/session.h \
	src/watch/state.c src/watch/state.h

mutuald_SOURCES = \
	src/cli/command.c src/cli/command.h \
	src/cli/explain.c src/cli/explain.h \
	src/cli/history.c src/cli/history.h \
	src/cli/main.c \
	src/cli/progress.c src/cli/progress.h \
	src/cli/run.c src/cli/run.h \
	src/cli/serve.c src/cli/serve.h \
	src/cli/setup.c src/cli/setup.h \
	src/cli/suggest.c src/cli/suggest.h

mutualctl_SOURCES = \
	src/cli/command.c \
	src/cli/mutualctl.c \
	src/cli/mutualctl_view.c src/cli/mutualctl_view.h \
	src/cli/progress.c
