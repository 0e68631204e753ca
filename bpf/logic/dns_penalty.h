/*
 * Scores how much a subdomain looks like encoded data. People name hosts with words and a few small
 * numbers, while hex, base32, base64 and counters produce pairs of characters that words lack.
 */
#pragma once

#include "logic/dns_name.h"

/*
 * How often the column's letter follows the row's in the lower-case words of Debian's wamerican:
 * '#' in at least 1 pair of 2,000, '+' in 1 of 20,000, '.' in fewer. "ww" is added.
 */
static const char pk_dns_letter_pairs[32][32] = {
    /* abcdefghijklmnopqrstuvwxyz */
    ".###+##+#+####.#+######+#+", /* a */
    "##++#...#+.#++#..##+#...+.", /* b */
    "#.#.#..##.##..#.+####...#.", /* c */
    "#++##+#+#+.#++#+.##+#++.+.", /* d */
    "#######+#++#####+###+####+", /* e */
    "#...##..#..#..#..#+##...+.", /* f */
    "#...#.###..#+##..##+#...+.", /* g */
    "#+..#+..#..+++#..####.+.#.", /* h */
    "#######++.+#####+###+#.+.#", /* i */
    "+...+...+.....+.....#.....", /* j */
    "++..#+.+#..#++++.+#++.+.+.", /* k */
    "#++##+++#.+#++#+.+###++.#.", /* l */
    "##..#+..#..+#+##..#.#...+.", /* m */
    "#+#####+#+#++##+++####+.++", /* n */
    "#######+#.######+######+++", /* o */
    "#+..#..##..#++##.####.+.+.", /* p */
    "....................#.....", /* q */
    "#####+#+#+######.#####+.#.", /* r */
    "#+#+#++##.######++###.#.#.", /* s */
    "#+#+#++##..#++#+.####.+.#+", /* t */
    "#######.#.+###+#.###.+.+.+", /* u */
    "#...#...#.....#.....+...+.", /* v */
    "#+.+#..##.++.##..+#...#...", /* w */
    "+.+.+..+#.....+#...++..++.", /* x */
    "++++#+++#..++++#.+#++.+...", /* y */
    "+...#...#..+..+.........++", /* z */
};

/* What a character adds to the score of its token, a run between dots, hyphens and underscores. */
enum pk_dns_surprise {
    PK_SURPRISE_USUAL_PAIR = -4,
    PK_SURPRISE_ODD_PAIR = 5,
    PK_SURPRISE_RARE_PAIR = 14,
    PK_SURPRISE_NUMBER = 8,
    PK_SURPRISE_FURTHER_DIGIT = 4,
    PK_SURPRISE_LETTER_AFTER_DIGIT = 12,
    PK_SURPRISE_OTHER = 16,
};

/* The largest penalty. With the one unit that every byte costs, an encoded byte costs 4.5. */
PK_INLINE __u32 pk_dns_penalty_max(__u32 bytes)
{
    return bytes * 7 / 2;
}

enum pk_dns_case {
    PK_CASE_LOWER = 1,
    PK_CASE_UPPER = 2,
    PK_CASE_MIXED = 3,
};

struct pk_dns_look {
    __u32 data_size; /* input: how many bytes of the name's wire form can carry data */
    __u32 penalty;   /* units charged in addition to one for each byte */
    __u32 letters;   /* in the whole name */
    __u32 data_case; /* enum pk_dns_case */
    __u32 rest_case;
    __u16 not_hex;    /* the data has a character that is no hex digit */
    __u16 not_octets; /* the data has a label that is not a number up to 255 */
    __u64 spelling;
    /* Working state. */
    __s32 surprise;
    __u32 token_size;
    __u32 next_label;
    __u32 previous;
    __u32 number;
};

PK_INLINE int pk_dns_surprise(__u32 previous, __u32 byte)
{
    if (pk_dns_among(byte, '0', 10))
        return pk_dns_among(previous, '0', 10) ? PK_SURPRISE_FURTHER_DIGIT : PK_SURPRISE_NUMBER;
    if (!pk_dns_among(byte, 'a', 26))
        return PK_SURPRISE_OTHER;
    if (!pk_dns_among(previous, 'a', 26))
        return previous ? PK_SURPRISE_LETTER_AFTER_DIGIT : 0;
    char rate = pk_dns_letter_pairs[pk_index(previous - 'a', 32)][pk_index(byte - 'a', 32)];

    if (rate == '#')
        return PK_SURPRISE_USUAL_PAIR;
    return rate == '+' ? PK_SURPRISE_ODD_PAIR : PK_SURPRISE_RARE_PAIR;
}

PK_INLINE void pk_dns_end_token(struct pk_dns_look *look)
{
    __s32 most = (__s32)pk_dns_penalty_max(look->token_size + 1);

    if (look->surprise > 0)
        look->penalty += look->surprise < most ? look->surprise : most;
    look->surprise = 0;
    look->token_size = 0;
    look->previous = 0;
}

PK_INLINE void pk_dns_look_at(struct pk_dns_look *look, __u32 offset, __u32 byte)
{
    if (offset == look->next_label) {
        look->next_label += byte + 1;
        look->not_octets |= offset < look->data_size && byte > 3;
        look->number = 0;
        pk_dns_end_token(look);
        return;
    }
    __u32 letter_case =
        pk_dns_among(byte, 'a', 26) * PK_CASE_LOWER | pk_dns_among(byte, 'A', 26) * PK_CASE_UPPER;

    look->letters += letter_case != 0;
    look->spelling = pk_mix(look->spelling, byte);
    if (offset >= look->data_size) {
        look->rest_case |= letter_case;
        return;
    }
    look->data_case |= letter_case;
    look->number = look->number * 10 + (byte & 0xf);
    look->not_octets |= !pk_dns_among(byte, '0', 10) | (look->number > 255);
    look->not_hex |= !(pk_dns_among(byte, '0', 10) | pk_dns_among(byte | 0x20, 'a', 6));
    if (byte == '-' || byte == '_') {
        pk_dns_end_token(look);
        return;
    }
    look->surprise += pk_dns_surprise(look->previous, pk_dns_lower(byte));
    look->previous = pk_dns_lower(byte);
    look->token_size++;
}

struct pk_dns_look_loop {
    struct pk_dns_look *look;
    const struct pk_dns_name *name;
};

PK_STEP pk_dns_look_step(__u64 index, void *context)
{
    struct pk_dns_look_loop *loop = context;

    pk_dns_look_at(loop->look, index, pk_dns_wire(loop->name, index));
    return 0;
}

/* Scores a name whose first `data_labels` labels can carry data. */
PK_FUNCTION int pk_dns_look_over(struct pk_dns_look *look, const struct pk_dns_name *name,
                                 __u32 data_labels)
{
    struct pk_dns_look_loop loop = {look, name};

    if (!look || !name)
        return 0;
    *look = (struct pk_dns_look){.data_size = pk_dns_start(name, data_labels)};
    pk_loop(name->size + 1, pk_dns_look_step, &loop);
    /* Clients randomise a whole name's case, so mixed case in only the data suggests base64. */
    if (look->data_case == PK_CASE_MIXED && look->rest_case == PK_CASE_LOWER)
        look->penalty = pk_dns_penalty_max(look->data_size);
    return 0;
}
