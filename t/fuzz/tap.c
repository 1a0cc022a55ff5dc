/* SPDX-License-Identifier: Apache-2.0 */
/* Linked into a copy of memscope, this writes a real run's records to ./moves, as a seed. */
#include "capture/collector.h"
#include "ring.h"

bool decode(struct ms_peer *peer, struct ms_ring_reader *reader,
            struct ms_record *record) __asm__("__real_ms_decode");
bool tap(struct ms_peer *peer, struct ms_ring_reader *reader,
         struct ms_record *record) __asm__("__wrap_ms_decode");

bool tap(struct ms_peer *peer, struct ms_ring_reader *reader, struct ms_record *record)
{
    enum { RECORDS_IN_ROUND = 16, MICROSECONDS_IN_ROUND = 400000 };
    static FILE *file;
    static uint64_t count;
    if (!file)
        file = ms_checked(fopen("moves", "w"));
    if (++count % RECORDS_IN_ROUND == 0)
        fwrite(&(struct move){ROUND, .value = MICROSECONDS_IN_ROUND}, sizeof(struct move), 1, file);

    struct move move = {WRITE, (uint8_t)peer->process->index, (uint16_t)(reader - peer->readers),
                        record->size};
    struct ms_record header = *record;
    header.ticks = count * 1000 * MICROSECONDS_IN_ROUND / RECORDS_IN_ROUND;
    fwrite(&move, sizeof move, 1, file);
    fwrite(&header, sizeof header, 1, file);
    fwrite(record + 1, record->size - sizeof header, 1, file);
    return decode(peer, reader, record);
}
