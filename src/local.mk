noinst_LIBRARIES = libmutuald.a
bin_PROGRAMS = mutuald mutualctl

libmutuald_a_SOURCES = \
	src/base/breaker.c src/base/breaker.h \
	src/base/bytes.c src/base/bytes.h \
	src/base/clock.c src/base/clock.h \
	src/base/error.c src/base/error.h \
	src/base/huge.h \
	src/base/log.c src/base/log.h \
	src/base/pool.c src/base/pool.h \
	src/base/spool.c src/base/spool.h \
	src/base/text.c src/base/text.h \
	src/base/thread.c src/base/thread.h \
	src/config/config.c src/config/config.h \
	src/config/cron.c src/config/cron.h \
	src/config/ini.c src/config/ini.h \
	src/config/options.c src/config/options.h \
	src/config/server.c \
	src/config/validate.c src/config/validate.h \
	src/config/value.c \
	src/daemon/admin.c src/daemon/admin.h \
	src/daemon/agenda.c src/daemon/agenda.h \
	src/daemon/backoff.h \
	src/daemon/commands.c src/daemon/commands.h \
	src/daemon/core.h \
	src/daemon/daemon.c src/daemon/daemon.h \
	src/daemon/desk.c src/daemon/desk.h \
	src/daemon/dispatch.c src/daemon/dispatch.h \
	src/daemon/mailbox.c src/daemon/mailbox.h \
	src/daemon/metrics.c src/daemon/metrics.h \
	src/daemon/order.c src/daemon/order.h \
	src/daemon/outcome.c src/daemon/outcome.h \
	src/daemon/request.c src/daemon/request.h \
	src/daemon/status.c src/daemon/status.h \
	src/daemon/survey.c src/daemon/survey.h \
	src/daemon/watch.c src/daemon/watch.h \
	src/daemon/watch_feed.c src/daemon/watch_feed.h \
	src/daemon/watch_ledger.c src/daemon/watch_ledger.h \
	src/daemon/watch_shift.c src/daemon/watch_shift.h \
	src/daemon/watch_statement.c src/daemon/watch_statement.h \
	src/daemon/watch_tables.c src/daemon/watch_tables.h \
	src/graph/adjacency.c src/graph/adjacency.h \
	src/graph/edges.c src/graph/edges.h \
	src/graph/id.c src/graph/id.h \
	src/graph/ids.c src/graph/ids.h \
	src/graph/pairs.c src/graph/pairs.h \
	src/repair/change.c src/repair/change.h \
	src/repair/compare.c src/repair/compare.h \
	src/repair/control.c src/repair/control.h \
	src/repair/converge.c src/repair/converge.h \
	src/repair/converge_private.h \
	src/repair/explain.c src/repair/explain.h \
	src/repair/gather.c src/repair/gather.h \
	src/repair/guard.c src/repair/guard.h \
	src/repair/heal.c src/repair/heal.h \
	src/repair/heal_budget.c src/repair/heal_budget.h \
	src/repair/heal_suspects.c src/repair/heal_suspects.h \
	src/repair/history.c src/repair/history.h \
	src/repair/item.h \
	src/repair/job.c src/repair/job.h \
	src/repair/lease.c src/repair/lease.h \
	src/repair/load.c src/repair/load.h \
	src/repair/memory.c src/repair/memory.h \
	src/repair/observe.c \
	src/repair/primary.c src/repair/primary.h \
	src/repair/relation.h \
	src/repair/report.c src/repair/report.h \
	src/repair/retry.c src/repair/retry.h \
	src/repair/run.c src/repair/run.h \
	src/repair/scan.c src/repair/scan.h \
	src/repair/slice.c \
	src/repair/summary.c src/repair/summary.h \
	src/repair/suspect.h \
	src/repair/throttle.c src/repair/throttle.h \
	src/repair/truth.c src/repair/truth.h \
	src/repair/undo.c src/repair/undo.h \
	src/repair/write.c \
	src/setup/doctor.c src/setup/doctor.h \
	src/setup/doctor_grants.c \
	src/setup/doctor_host.c \
	src/setup/doctor_parts.h \
	src/setup/doctor_redis.c \
	src/setup/doctor_replication.c \
	src/setup/doctor_tables.c \
	src/setup/draft.c src/setup/draft.h \
	src/setup/family.c \
	src/setup/findings.c src/setup/findings.h \
	src/setup/fit.c \
	src/setup/guess.c src/setup/guess.h \
	src/setup/hint.c src/setup/hint.h \
	src/setup/init.c src/setup/init.h \
	src/setup/offer.c src/setup/offer.h \
	src/setup/offer_cache.c \
	src/setup/offer_rows.c \
	src/setup/offer_table.c \
	src/setup/relation.c \
	src/setup/roster.c \
	src/setup/sample.c src/setup/sample.h \
	src/setup/study.c src/setup/study.h \
	src/setup/vet.c src/setup/vet.h \
	src/store/binlog.c src/store/binlog.h \
	src/store/binlog_cursor.h \
	src/store/binlog_event.c src/store/binlog_event.h \
	src/store/binlog_row.c \
	src/store/db.c src/store/db.h \
	src/store/db_connect.c \
	src/store/db_private.h \
	src/store/journal.c src/store/journal.h \
	src/store/redis.c src/store/redis.h \
	src/store/redis_cluster.c src/store/redis_cluster.h \
	src/store/redis_link.c src/store/redis_link.h \
	src/store/redis_nodes.c src/store/redis_nodes.h \
	src/store/redis_socket.c src/store/redis_socket.h \
	src/store/redis_walk.c \
	src/store/schema.c src/store/schema.h \
	src/store/sql.c src/store/sql.h \
	src/store/state.c src/store/state.h \
	src/store/state_private.h \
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
	src/target/cache.c src/target/cache.h \
	src/target/cache_gather.c \
	src/target/cache_scan.c \
	src/target/cache_survey.c \
	src/target/cache_write.c \
	src/target/collation.c src/target/collation.h \
	src/target/counter.c \
	src/target/edit.c src/target/edit.h \
	src/target/flag.c \
	src/target/format.c src/target/format.h \
	src/target/insert.c \
	src/target/lookup.c src/target/lookup.h \
	src/target/pages.c \
	src/target/reading.c src/target/reading.h \
	src/target/reciprocity.c src/target/reciprocity.h \
	src/target/restore.c \
	src/target/rows.c src/target/rows.h \
	src/target/site.c src/target/site.h \
	src/target/source.c src/target/source.h \
	src/target/table.c src/target/table.h \
	src/target/table_vet.c \
	src/target/target.c src/target/target.h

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
