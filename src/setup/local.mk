libmutuald_a_SOURCES += \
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
	src/setup/vet.c src/setup/vet.h

mutuald_SOURCES += src/cli/setup.c src/cli/setup.h
