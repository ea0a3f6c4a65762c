libmutuald_a_SOURCES += \
	src/suggest/candidates.c src/suggest/candidates.h \
	src/suggest/common.c src/suggest/common.h \
	src/suggest/follows.c src/suggest/follows.h \
	src/suggest/input.c src/suggest/input.h \
	src/suggest/load.c src/suggest/load.h \
	src/suggest/names.c src/suggest/names.h \
	src/suggest/network.c src/suggest/network.h \
	src/suggest/output.c src/suggest/output.h \
	src/suggest/question.h \
	src/suggest/skew.c src/suggest/skew.h

mutuald_SOURCES += src/cli/suggest.c src/cli/suggest.h
