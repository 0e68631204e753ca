#include "ingest/commands.h"

/* Claude Code adds this to a command, and in the middle of a pipeline. */
static const char no_input[] = " < /dev/null";

void command_words(struct buf *out, struct text command)
{
    const size_t no_input_size = sizeof(no_input) - 1;

    for (size_t i = 0; i < command.size; i++) {
        char byte = command.data[i];

        if (byte == '\'' || byte == '"' || byte == '\\')
            continue;
        if ((unsigned char)byte > ' ')
            buf_putc(out, byte);
        else if (out->size && out->data[out->size - 1] != ' ')
            buf_putc(out, ' ');
        if (byte == 'l' && out->size >= no_input_size &&
            memcmp(out->data + out->size - no_input_size, no_input, no_input_size) == 0)
            out->size -= no_input_size;
    }
    if (out->size && out->data[out->size - 1] == ' ')
        out->size--;
}

bool words_contain(struct text words, struct text wanted, bool prefix)
{
    /* A process chooses both texts and each try can scan all of them, so the tries are limited. */
    int tries = 32;

    for (size_t at = 0; wanted.size && at < words.size && tries-- > 0; at++) {
        const char *found = memmem(words.data + at, words.size - at, wanted.data, wanted.size);

        if (!found)
            return false;
        at = (size_t)(found - words.data);
        if ((at == 0 || strchr(" ;({", found[-1])) &&
            (prefix || at + wanted.size == words.size || strchr(" ;)}", found[wanted.size])))
            return true;
    }
    return false;
}
