/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the cells of a SQLite dump. */
#include "dump.h"

#include <ctype.h>
#include <sqlite3.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_CELL_BYTES (4 << 20)
#define ROWS_PER_PROGRESS 65536

/* A view or a virtual table would run code from the file, which might never end. */
#define FIND_TABLE                                                                                 \
    "SELECT name FROM sqlite_master WHERE name IN ('memscope_dump', 'leaks_dump') "                \
    "AND type = 'table' AND rootpage > 0 ORDER BY name DESC"

/* With no log beside it the file is whole, and `immutable` reads it without leaving files there. */
static char *uri_of(const char *path)
{
    sqlite3_str *uri = sqlite3_str_new(NULL);
    sqlite3_str_appendall(uri, "file:");
    for (const unsigned char *at = (const unsigned char *)path; *at; at++)
        sqlite3_str_appendf(uri, isalnum(*at) ? "%c" : "%%%02x", *at);
    char *log = ms_format("%s-wal", path);
    sqlite3_str_appendall(uri, access(log, F_OK) ? "?immutable=1" : "?mode=ro");
    free(log);
    return sqlite3_str_finish(uri);
}

static sqlite3_stmt *select_rows(sqlite3 *db, const char **error)
{
    sqlite3_stmt *find = NULL, *rows = NULL;
    int result = sqlite3_prepare_v2(db, FIND_TABLE, -1, &find, NULL);
    if (result == SQLITE_OK && (result = sqlite3_step(find)) == SQLITE_ROW) {
        char *query = sqlite3_mprintf("SELECT * FROM \"%w\"", sqlite3_column_text(find, 0));
        result = sqlite3_prepare_v2(db, query, -1, &rows, NULL);
        sqlite3_free(query);
    }
    *error = result == SQLITE_DONE ? "it has no table memscope_dump or leaks_dump"
                                   : sqlite3_errstr(result);
    sqlite3_finalize(find);
    return rows;
}

static struct cell cell_at(sqlite3_stmt *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows, column);
    return text ? (struct cell){text, (size_t)sqlite3_column_bytes(rows, column)} : cell_of("");
}

/* msMemScope leaves the quotes of its CSV around messages and stacks. */
static void unquote(const struct layout *layout, struct cell *cells)
{
    const int *at = layout->position;
    if (cell_is(cells[at[COLUMN_EVENT]], "MSTX"))
        cell_unwrap(&cells[at[COLUMN_NAME]], '"', '"');
    for (int column = COLUMN_ATTR; column < COLUMN_COUNT; column++)
        if (at[column] >= 0)
            cell_unwrap(&cells[at[column]], '"', '"');
}

static void read_rows(struct dump *dump, sqlite3_stmt *rows)
{
    struct cell cells[MAX_COLUMNS];
    int count = sqlite3_column_count(rows) < MAX_COLUMNS ? sqlite3_column_count(rows) : MAX_COLUMNS;
    for (int i = 0; i < count; i++)
        cells[i] = cell_of(sqlite3_column_name(rows, i));
    struct layout layout = layout_of(cells, (size_t)count);
    if (layout.missing) {
        ms_fail(dump->self, "%s: the table has no column \"%s\"", dump->path, layout.missing);
        return;
    }
    int result;
    for (dump->place = 1; (result = sqlite3_step(rows)) == SQLITE_ROW; dump->place++) {
        for (int i = 0; i < count; i++)
            cells[i] = cell_at(rows, i);
        if (!dump->host)
            unquote(&layout, cells);
        dump_add(dump, &layout, cells, (size_t)count);
        if (dump->place % ROWS_PER_PROGRESS == 0)
            ms_progress(dump->self, dump->path, dump->place, 0);
    }
    if (result != SQLITE_DONE)
        dump_damage(dump, "%s, so the rest was not read", sqlite3_errstr(result));
}

void sqlite_load(struct dump *dump)
{
    dump->unit = "row";
    char *uri = uri_of(dump->path);
    sqlite3 *db = NULL;
    sqlite3_stmt *rows = NULL;
    int result = sqlite3_open_v2(
        uri, &db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    const char *error = sqlite3_errstr(result);
    if (result == SQLITE_OK) {
        sqlite3_limit(db, SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES);
        /* writable_schema makes SQLite read a file that is shorter than its header says. */
        sqlite3_exec(db, "PRAGMA trusted_schema = OFF; PRAGMA writable_schema = ON", NULL, NULL,
                     NULL);
        rows = select_rows(db, &error);
    }
    if (!rows)
        ms_fail(dump->self, "%s is not a readable dump: %s", dump->path, error);
    else
        read_rows(dump, rows);
    sqlite3_finalize(rows);
    sqlite3_close(db);
    sqlite3_free(uri);
}
