libmutuald_a_SOURCES += \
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
	src/config/ini.c src/config/ini.h \
	src/config/options.c src/config/options.h \
	src/config/server.c \
	src/config/validate.c src/config/validate.h \
	src/config/value.c \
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
	src/store/db.c src/store/db.h \
	src/store/db_connect.c \
	src/store/db_private.h \
	src/store/journal.c src/store/journal.h \
	src/store/schema.c src/store/schema.h \
	src/store/sql.c src/store/sql.h \
	src/store/state.c src/store/state.h \
	src/store/state_private.h \
	src/target/cache.c src/target/cache.h \
	src/target/cache_gather.c \
	src/target/cache_scan.c \
	src/target/cache_survey.c \
	src/target/cache_write.c \
	src/target/collation.c src/target/collation.h \
	src/target/counter.c \
	src/target/edit.c src/target/edit.h \
	src/target/flag.c \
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

mutuald_SOURCES += \
	src/cli/command.c src/cli/command.h \
	src/cli/explain.c src/cli/explain.h \
	src/cli/history.c src/cli/history.h \
	src/cli/main.c \
	src/cli/progress.c src/cli/progress.h \
	src/cli/run.c src/cli/run.h
