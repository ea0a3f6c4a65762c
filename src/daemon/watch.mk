libmutuald_a_SOURCES += \
	src/store/binlog.c src/store/binlog.h \
	src/store/binlog_cursor.h \
	src/store/binlog_event.c src/store/binlog_event.h \
	src/store/binlog_row.c \
	src/repair/heal.c src/repair/heal.h \
	src/repair/heal_budget.c src/repair/heal_budget.h \
	src/repair/heal_suspects.c src/repair/heal_suspects.h \
	src/daemon/watch.c src/daemon/watch.h \
	src/daemon/watch_feed.c src/daemon/watch_feed.h \
	src/daemon/watch_ledger.c src/daemon/watch_ledger.h \
	src/daemon/watch_shift.c src/daemon/watch_shift.h \
	src/daemon/watch_statement.c src/daemon/watch_statement.h \
	src/daemon/watch_tables.c src/daemon/watch_tables.h
