libmutuald_a_SOURCES += \
	src/store/redis.c src/store/redis.h \
	src/store/redis_cluster.c src/store/redis_cluster.h \
	src/store/redis_link.c src/store/redis_link.h \
	src/store/redis_nodes.c src/store/redis_nodes.h \
	src/store/redis_socket.c src/store/redis_socket.h \
	src/store/redis_walk.c \
	src/target/format.c src/target/format.h

check_PROGRAMS += tests/unit/test_format tests/unit/test_redis_cluster
tests_unit_test_format_LDADD = $(LDADD) $(CMOCKA_LIBS)
tests_unit_test_redis_cluster_LDADD = $(LDADD) $(CMOCKA_LIBS)
EXTRA_DIST += tests/unit/fixtures/JdkBytes.java tests/unit/fixtures/jdk_bytes.inc
