/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Writes the database that MindStudio Insight's memory view opens. Rows are formatted on the
 * collector's thread, and the spool's thread stores each batch of them in one transaction.
 */
#include "../../common/sinks/python_calls.h"

#include <sqlite3.h>
#include <stdlib.h>

#define BATCH_BYTES (4 << 20)
#define ROWS_AT_ONCE 32

/* Others may open the file while the job runs. These are the waits for their locks. */
#define SHORT_WAIT_MS 500
#define LONG_WAIT_MS 8000

/*
 * The journal stays on, so that a kill or a full disk leaves the last whole batch. It costs little:
 * only pages that existed before a transaction go into it. Nothing waits for the disk.
 */
static const char settings[] = "PRAGMA page_size = 16384; PRAGMA synchronous = OFF;";

typedef struct cell {
    const char *text;
    size_t length;
} cell;

typedef struct table {
    const char *name;
    const dump_column *columns;
    size_t column_count;
    bool numbered; /* its first column counts the rows: SQLite does that faster than it checks it */
    sqlite3_stmt *insert_one;
    sqlite3_stmt *insert_many;
    cell *cells; /* of the batch, row by row */
    size_t cell_count;
    size_t capacity;
} table;

typedef struct database {
    dump rows;
    sqlite3 *handle;
    table events;
    table findings;
    python_calls calls;
    ms_map call_tables; /* by pid; the spool's thread makes them */
    sqlite3_stmt *update;
    uint64_t stored; /* events in earlier batches */
    char *error;
} database;

static bool execute(database *db, const char *sql)
{
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK;
}

static int execute_within(database *db, const char *sql, int milliseconds)
{
    sqlite3_busy_timeout(db->handle, milliseconds);
    int result = sqlite3_exec(db->handle, sql, NULL, NULL, NULL);
    sqlite3_busy_timeout(db->handle, 0);
    return result;
}

static bool run(sqlite3_stmt *statement)
{
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK;
}

static bool create_table(database *db, const table *t)
{
    sqlite3_str *sql = sqlite3_str_new(db->handle);
    sqlite3_str_appendf(sql, "CREATE TABLE %s (", t->name);
    for (size_t i = 0; i < t->column_count; i++)
        sqlite3_str_appendf(sql, "%s\"%w\" %s%s", i ? ", " : "", t->columns[i].name,
                            t->columns[i].integer ? "INTEGER" : "TEXT",
                            t->numbered && i == 0 ? " PRIMARY KEY" : "");
    sqlite3_str_appendall(sql, ")");
    char *text = sqlite3_str_finish(sql);
    bool created = text && execute(db, text);
    sqlite3_free(text);
    return created;
}

static bool prepare_insert(database *db, const table *t, size_t rows, sqlite3_stmt **statement)
{
    /* OR FAIL spares SQLite a journal for each statement. */
    sqlite3_str *sql = sqlite3_str_new(db->handle);
    sqlite3_str_appendf(sql, "INSERT OR FAIL INTO %s VALUES (?", t->name);
    for (size_t i = 1; i < rows * t->column_count; i++)
        sqlite3_str_appendall(sql, i % t->column_count ? ",?" : "),(?");
    sqlite3_str_appendall(sql, ")");
    char *text = sqlite3_str_finish(sql);
    bool prepared = sqlite3_prepare_v2(db->handle, text, -1, statement, NULL) == SQLITE_OK;
    sqlite3_free(text);
    return prepared;
}

static bool is_number(cell value)
{
    return value.text[0] >= '0' && value.text[0] <= '9';
}

static uint64_t number_of(cell value)
{
    uint64_t number = 0;
    for (size_t i = 0; i < value.length; i++)
        number = number * 10 + (uint64_t)(value.text[i] - '0');
    return number;
}

static void bind_cell(sqlite3_stmt *statement, int position, cell value, bool integer)
{
    if (integer && is_number(value))
        sqlite3_bind_int64(statement, position, (int64_t)number_of(value));
    else if (integer && !value.length)
        sqlite3_bind_null(statement, position);
    else
        sqlite3_bind_text(statement, position, value.text, (int)value.length, SQLITE_STATIC);
}

static bool insert_rows(database *db, table *t)
{
    const cell *next = t->cells;
    size_t left = t->cell_count / t->column_count;
    t->cell_count = 0;
    while (left) {
        size_t rows = left < ROWS_AT_ONCE ? 1 : ROWS_AT_ONCE;
        sqlite3_stmt **statement = rows == 1 ? &t->insert_one : &t->insert_many;
        if (!*statement && !prepare_insert(db, t, rows, statement))
            return false;
        for (size_t row = 0; row < rows * t->column_count; row += t->column_count)
            for (size_t i = t->numbered; i < t->column_count; i++)
                bind_cell(*statement, (int)(row + i + 1), next[row + i], t->columns[i].integer);
        next += rows * t->column_count;
        if (!run(*statement))
            return false;
        left -= rows;
    }
    return true;
}

static cell take_cell(const char **at)
{
    cell value = {*at, strlen(*at)};
    *at += value.length + 1;
    return value;
}

static void take_row(table *t, const char **at)
{
    t->cells = ms_grow(t->cells, &t->capacity, t->cell_count + t->column_count, sizeof *t->cells);
    for (size_t i = 0; i < t->column_count; i++)
        t->cells[t->cell_count++] = take_cell(at);
}

/* Most blocks are freed in the batch that allocated them, so their row is still in memory. */
static bool update_row(database *db, const char **at)
{
    cell id = take_cell(at);
    cell attr = take_cell(at);
    if (number_of(id) > db->stored) {
        db->events.cells[(number_of(id) - db->stored - 1) * DUMP_COLUMNS + DUMP_ATTR_COLUMN] = attr;
        return true;
    }
    bind_cell(db->update, 1, attr, false);
    bind_cell(db->update, 2, id, true);
    return run(db->update);
}

/* Insight draws each process's table as a flame graph, and fails on an empty one. */
static bool take_call(database *db, const char **at)
{
    const char *ahead = *at;
    cell pid = {0};
    for (size_t i = 0; i < PYTHON_CALL_COLUMNS; i++)
        pid = take_cell(&ahead);
    table *t = ms_map_get(&db->call_tables, number_of(pid));
    if (!t) {
        t = ms_alloc(1, sizeof *t);
        *t = (table){ms_format("python_trace_%s", pid.text), python_call_columns,
                     PYTHON_CALL_COLUMNS};
        ms_map_put(&db->call_tables, number_of(pid), t);
        if (!create_table(db, t))
            return false;
    }
    take_row(t, at);
    return true;
}

static bool store_records(database *db, const char *at, const char *end)
{
    while (at < end) {
        dump_record record = (dump_record)*at++;
        if (record == DUMP_ROW || record == DUMP_FINDING)
            take_row(record == DUMP_ROW ? &db->events : &db->findings, &at);
        else if (!(record == DUMP_UPDATE ? update_row(db, &at) : take_call(db, &at)))
            return false;
    }
    size_t cursor = 0;
    for (table *t; (t = ms_map_next(&db->call_tables, &cursor));)
        if (!insert_rows(db, t))
            return false;
    db->stored += db->events.cell_count / DUMP_COLUMNS;
    return insert_rows(db, &db->events) && insert_rows(db, &db->findings);
}

static const char *keep_error(database *db)
{
    int cause = sqlite3_errcode(db->handle) == SQLITE_IOERR ? sqlite3_system_errno(db->handle) : 0;
    db->error = ms_format("%s", cause ? strerror(cause) : sqlite3_errmsg(db->handle));
    return db->error;
}

static void close_table(table *t)
{
    sqlite3_finalize(t->insert_one);
    sqlite3_finalize(t->insert_many);
    free(t->cells);
}

static void free_call_table(void *item)
{
    table *t = item;
    close_table(t);
    free((char *)t->name);
    free(t);
}

static const char *commit_and_close(database *db)
{
    bool failed = !db->error && !sqlite3_get_autocommit(db->handle) &&
                  execute_within(db, "COMMIT", LONG_WAIT_MS) != SQLITE_OK;
    const char *error = failed ? keep_error(db) : NULL;
    close_table(&db->events);
    close_table(&db->findings);
    ms_map_free(&db->call_tables, free_call_table);
    sqlite3_finalize(db->update);
    sqlite3_close(db->handle);
    return error;
}

/* A slow reader must not delay the job, so a commit that it blocks waits for the next batch. */
static const char *store_batch(void *context, const char *records, size_t length)
{
    database *db = context;
    if (!records)
        return commit_and_close(db);
    bool blocked = !sqlite3_get_autocommit(db->handle);
    if ((!blocked && execute_within(db, "BEGIN IMMEDIATE", LONG_WAIT_MS) != SQLITE_OK) ||
        !store_records(db, records, records + length))
        return keep_error(db);
    int result = execute_within(db, "COMMIT", blocked ? 0 : SHORT_WAIT_MS);
    return result == SQLITE_OK || result == SQLITE_BUSY ? NULL : keep_error(db);
}

/* Insight cannot draw a call that has no end. */
static void write_call(void *rows, const python_call *call)
{
    if (call->end)
        dump_python_call(rows, call);
}

static void on_call(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    python_calls_add(&((database *)state)->calls, event);
}

static void on_event(ms_instance *self, void *state, const ms_event *event)
{
    (void)self;
    dump *rows = &((database *)state)->rows;
    if (event->kind == MS_FINDING)
        dump_finding(rows, &rows->out, event);
    else if (event->kind == MS_FLUSH)
        spool_on_flush(&rows->out, event);
    else
        dump_event(rows, event);
}

static bool create_database(database *db)
{
    const int mode = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    const char update[] = "UPDATE memscope_dump SET Attr = ? WHERE ID = ?";
    return sqlite3_open_v2(db->rows.out.path, &db->handle, mode, NULL) == SQLITE_OK &&
           execute(db, settings) && execute(db, "BEGIN") && create_table(db, &db->events) &&
           create_table(db, &db->findings) && execute(db, "COMMIT") &&
           sqlite3_prepare_v2(db->handle, update, -1, &db->update, NULL) == SQLITE_OK;
}

static void open_database(ms_instance *self, void *state)
{
    database *db = state;
    db->events = (table){"memscope_dump", dump_columns, DUMP_COLUMNS, .numbered = true};
    db->findings = (table){"findings", dump_finding_columns, DUMP_FINDING_COLUMNS};
    if (!dump_open(&db->rows, self, "memscope_dump", DUMP_DATABASE))
        return;
    spool_set_store(&db->rows.out, store_batch, db, BATCH_BYTES);
    if (!create_database(db)) {
        ms_fail(self, "cannot write %s: %s", db->rows.out.path, keep_error(db));
        return;
    }
    db->calls = (python_calls){write_call, &db->rows};
    ms_subscribe(self, DUMP_KINDS, on_event);
    ms_subscribe(self, PYTHON_CALL_KINDS, on_call);
}

static void close_database(ms_instance *self, void *state)
{
    (void)self;
    database *db = state;
    python_calls_close(&db->calls);
    dump_close(&db->rows);
    free(db->error);
}

MS_PLUGIN(.name = "sqlite", .help = "the database that MindStudio Insight's memory view opens",
          .role = MS_SINK, .flags = MS_PLUGIN_SEES_HIDDEN | MS_PLUGIN_ALLOWS_FOLDING,
          .state_size = sizeof(database), .open = open_database, .close = close_database);
