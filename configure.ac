AC_INIT([memscope], [0.1.0])

dnl Autoconf removes core dumps with `rm -f core`, which fails on our folder in an in-tree build.
rm() {
    for rm_operand; do
        shift
        test "$rm_operand" = core || set -- "$[]@" "$rm_operand"
    done
    command rm "$[]@"
}

AC_CONFIG_SRCDIR([core/include/memscope/plugin.h])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_CXX
AM_PROG_AR
AC_PROG_RANLIB
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wno-missing-field-initializers"
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

AC_ARG_VAR([COLLECTOR_CFLAGS], [more C flags for all that runs outside the traced program])
AM_CONDITIONAL([ADDRESS_SANITIZER], [expr "x$COLLECTOR_CFLAGS" : '.*sanitize=address' >/dev/null])
AC_ARG_VAR([COMMAND_LDFLAGS], [more linker flags for the memscope command alone])

dnl Each version is the first that has what the comment names.
PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([YAML], [yaml-0.1])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.13])  # json_object_update_new
PKG_CHECK_MODULES([XXHASH], [libxxhash >= 0.8.0])  # XXH3 with stable values
PKG_CHECK_MODULES([DW], [libdw >= 0.171 libelf zlib >= 1.2.9])  # dwarf_get_units, crc32_z
PKG_CHECK_MODULES([ZLIB], [zlib])
PKG_CHECK_MODULES([ZSTD], [libzstd >= 1.4.0])  # ZSTD_compressStream2
PKG_CHECK_MODULES([SQLITE], [sqlite3 >= 3.31.0])  # PRAGMA trusted_schema
PKG_CHECK_MODULES([PROTOBUF_C], [libprotobuf-c >= 1.3.2])  # proto3 with packed repeated fields
AC_CHECK_PROGS([PROTOC_C], [protoc-c])
AS_IF([test -z "$PROTOC_C"], [AC_MSG_ERROR([protoc-c is missing; ./bootstrap installs it])])

dnl Only the tests need these.
PKG_CHECK_MODULES([CUNIT], [cunit], [], [CUNIT_LIBS=-lcunit])
AC_CHECK_PROGS([PYTEST], [pytest-3 pytest], [pytest])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
