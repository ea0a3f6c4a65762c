libmutuald_a_SOURCES += src/store/redis.h src/target/format.h
