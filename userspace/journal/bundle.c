#include "journal/bundle.h"

#include "base/progress.h"
#include "event/names.h"

static void plan_block(const struct scanner *scanner, struct bundle_plan *plan)
{
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        const struct part_entry *part = &scanner->parts[i];

        if (part_within(part, plan->session) && scanner_holds(scanner, i)) {
            if (!plan->events)
                plan->start = scanner->at;
            plan->events += part->count;
            plan->started |= part->session == plan->session && part_has(part, EVENT_START);
            plan->ended |= part->session == plan->session && part_has(part, EVENT_STOP);
            plan->is_signed = false;
            plan->end_block = scanner->next.block;
        } else if (plan->events && !plan->is_signed && part_has(part, EVENT_CHECKPOINT)) {
            plan->is_signed = true;
            plan->end_block = scanner->next.block;
        }
    }
}

int bundle_plan(struct scanner *scanner, uint64_t session, struct bundle_plan *plan,
                struct error *error)
{
    CLEANUP(progress_clear) struct progress progress = {0};
    char id[SESSION_ID_SIZE];
    int r;

    *plan = (struct bundle_plan){.session = session};
    scanner_restart(scanner, 0);
    while ((r = scanner_next(scanner, error)) > 0 || r == -EBADMSG) {
        /* A bundle needs an unbroken chain, which a thinned segment lacks. */
        if (r > 0 && !scanner->thinned.level)
            plan_block(scanner, plan);
        scanner_show_progress(scanner, &progress, "searching");
    }
    if (r == 0 && !plan->events)
        return error_set(error, ENOENT, "there is no session %s in %s%s",
                         session_id_format(session, id), scanner->path,
                         scanner->thinned_until ? ", unless in what retention has thinned, which "
                                                  "'picket events' reads but no bundle can hold"
                                                : "");
    return r;
}

static int write_block(struct scanner *scanner, uint64_t session, FILE *out, struct error *error)
{
    fwrite(&scanner->header, sizeof(scanner->header), 1, out);
    fwrite(scanner->parts, sizeof(*scanner->parts), scanner->header.part_count, out);
    for (uint32_t i = 0; i < scanner->header.part_count; i++) {
        struct text stored;
        int r;

        if (!bundle_holds(session, &scanner->parts[i]))
            continue;
        if ((r = scanner_payload(scanner, i, &stored, error)) < 0)
            return r;
        fwrite(stored.data, 1, stored.size, out);
    }
    return ferror(out) ? error_errno(error, errno, "cannot write the bundle") : 0;
}

int bundle_write(struct scanner *scanner, const struct bundle_plan *plan, FILE *out,
                 struct error *error)
{
    const struct segment_header header =
        segment_header_at(scanner->segment.journal, &plan->start, plan->session, plan->end_block);
    CLEANUP(progress_clear) struct progress progress = {0};

    fwrite(&header, sizeof(header), 1, out);
    scanner_seek(scanner, &plan->start);
    while (scanner->next.block < plan->end_block) {
        int r = scanner_next(scanner, error);

        if (r == 0)
            return error_set(error, EBADMSG, "%s was cut while it was read", scanner->path);
        if (r < 0 || (r = write_block(scanner, plan->session, out, error)) < 0)
            return r;
        scanner_show_progress(scanner, &progress, "exporting");
    }
    return fflush(out) != 0 ? error_errno(error, errno, "cannot write the bundle") : 0;
}
