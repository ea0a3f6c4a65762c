AC_INIT([mutuald], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/run/run.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])
AC_PROG_CC
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if __GNUC__ < 16 && __clang_major__ < 22
#error too old
#endif
]])], [], [AC_MSG_ERROR([mutuald is written in C23, and needs GCC 16 or clang 22: name one in CC])])
AM_PROG_AR
AC_PROG_RANLIB
AC_SUBST([ARFLAGS], [cr])
PKG_PROG_PKG_CONFIG

PKG_CHECK_MODULES([BASE], [glib-2.0 >= 2.68 jansson inih sqlite3 libsystemd openssl zlib])
PKG_CHECK_MODULES([MYSQL], [mysqlclient])
PKG_CHECK_MODULES([HIREDIS], [hiredis])
PKG_CHECK_MODULES([CMOCKA], [cmocka], [], [AC_MSG_WARN([without cmocka, make check cannot run])])
AC_CHECK_LIB([ev], [ev_run], [AC_SUBST([EV_LIBS], [-lev])],
    [AC_MSG_ERROR([libev is missing: install libev-dev])])

saved_LIBS=$LIBS
LIBS="$MYSQL_LIBS $LIBS"
AC_CHECK_FUNC([mariadb_rpl_extract_rows],
    [AC_DEFINE([HAVE_BINLOG], [1], [The client library decodes row events.])],
    [AC_MSG_WARN([this MySQL client library cannot decode row events: the watch will not be available])])
LIBS=$saved_LIBS

WARNINGS="-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings"
WARNINGS="$WARNINGS -Wstrict-prototypes -Wmissing-prototypes -Wpointer-arith"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

# The libraries' headers are not held to our warnings.
AC_SUBST([LIBRARY_CPPFLAGS],
    [$(echo " $MYSQL_CFLAGS $HIREDIS_CFLAGS $BASE_CFLAGS" | sed 's/ -I/ -isystem /g')])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
