#include "event/secrets.h"

#include <ctype.h>
#include <pthread.h>

#include "base/mem.h"

enum {
    WORD_MAX = 24,
    ENDING_BITS = 8192,
    GENERATED_MIN = 16,
    GENERATED_MAX = 64,
};

static const struct {
    const char *prefix;
    size_t least; /* bytes after the prefix */
} shapes[] = {
    {"ghp_", 30},
    {"gho_", 30},
    {"ghu_", 30},
    {"ghs_", 30},
    {"ghr_", 30},
    {"github_pat_", 30},
    {"glpat-", 20},
    {"glrt-", 20},
    {"npm_", 36},
    {"pypi-", 50},
    {"sk-ant-", 20},
    {"sk-", 20},
    {"sk_live_", 16},
    {"sk_test_", 16},
    {"rk_live_", 16},
    {"whsec_", 24},
    {"xoxb-", 20},
    {"xoxp-", 20},
    {"xoxa-", 20},
    {"xoxs-", 20},
    {"xapp-", 20},
    {"AKIA", 16},
    {"ASIA", 16},
    {"AIza", 35},
    {"ya29.", 20},
    {"GOCSPX-", 20},
    {"hf_", 30},
    {"gsk_", 40},
    {"xai-", 40},
    {"dop_v1_", 40},
    {"dckr_pat_", 20},
    {"hvs.", 24},
    {"SG.", 60},
    {"shpat_", 32},
    {"tskey-", 20},
    {"eyJ", 30},
    {"AGE-SECRET-KEY-", 40},
};

static const struct secret_option secret_options[] = {
    {" mysql mysqldump mysqladmin mariadb mariadb-dump 7z 7za rar unrar ", "-p", true, false, 0},
    {" sshpass login mongo mongosh mongodump mongorestore ", "-p", true, true, 0},
    {" redis-cli valkey-cli ", "-a", false, true, 0},
    {" zip unzip sqlcmd mosquitto_pub mosquitto_sub ipmitool ", "-P", false, true, 0},
    {" ldapsearch ldapadd ldapmodify ldapdelete ", "-w", false, true, 0},
    {" openssl ", "-k", false, true, 0},
    {" openssl ", "-passin", false, true, ':'},
    {" openssl ", "-passout", false, true, ':'},
    {" curl ", "-u", true, true, ':'},
    {" curl ", "-U", true, true, ':'},
    {" curl ", "--user", false, true, ':'},
    {" curl ", "--proxy-user", false, true, ':'},
    {" curl ", "--cookie", false, true, '='},
    {" curl ", "-b", false, true, '='},
    {" http https xh ", "-a", false, true, ':'},
    {" http https xh ", "--auth", false, true, ':'},
    {" smbclient ", "-U", true, true, '%'},
    {" secret ", "--body", false, true, 0},
    {" secret ", "-b", false, true, 0},
    {" secret ", "--from-literal", false, true, '='},
    {" ssh-keygen ", "-N", false, true, 0},
};
_Static_assert(ARRAY_SIZE(secret_options) <= 32, "they are kept as bits");

/* Classifies a name by its last word. The first row that has the word decides. */
static const struct {
    const char *last;
    bool suffix; /* a word that merely ends in one of those matches too */
    enum secrecy secrecy;
    const char *unless_after;
    enum secrecy instead;
} names[] = {
    {" token ", true, SECRET_YES, " bos eos pad unk page next continuation ", SECRET_NO},
    {" password passwd secret apikey ", true, SECRET_YES, "", SECRET_NO},
    {" passphrase pwd sshpass storepass keypass requirepass secretkey accesskey authorization"
     " cookie bearer ",
     false, SECRET_YES, "", SECRET_NO},
    {" key ", false, SECRET_MAYBE,
     " api access secret private auth license encryption signing master account subscription ",
     SECRET_YES},
    {" pass ", false, SECRET_YES, " first second single multi render proxy ", SECRET_NO},
    {" base string value ", false, SECRET_NO, " key secret ", SECRET_MAYBE},
    {" auth credential credentials pat sig signature ", false, SECRET_MAYBE, "", SECRET_NO},
};

static bool next_word(const char **words, struct text *word)
{
    if (!**words || !(*words)[1])
        return false;
    *word = (struct text){*words + 1, strcspn(*words + 1, " ")};
    *words = word->data + word->size;
    return true;
}

/* A Bloom filter of the last three bytes of the words in both tables. Most words miss it. */
static uint64_t endings[ENDING_BITS / 64];

static uint32_t ending_bit(struct text word)
{
    uint32_t key = 0;

    for (size_t i = word.size - MIN_OF(word.size, 3U); i < word.size; i++)
        key = key << 8 | ((unsigned char)word.data[i] | 0x20);
    return (key * 0x9e3779b1U >> 16) % ENDING_BITS;
}

static void note_endings(const char *words)
{
    for (struct text word; next_word(&words, &word);)
        endings[ending_bit(word) / 64] |= 1ULL << ending_bit(word) % 64;
}

static void note_all_endings(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        note_endings(names[i].last);
    for (size_t i = 0; i < ARRAY_SIZE(secret_options); i++)
        note_endings(secret_options[i].programs);
}

static bool has_known_ending(struct text word)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    uint32_t bit = ending_bit(word);

    pthread_once(&once, note_all_endings);
    return endings[bit / 64] >> bit % 64 & 1;
}

bool word_among(struct text word, const char *words)
{
    char padded[WORD_MAX + 3] = " ";

    if (word.size == 0 || word.size > WORD_MAX)
        return false;
    for (size_t i = 0; i < word.size; i++)
        padded[i + 1] = (char)tolower((unsigned char)word.data[i]);
    padded[word.size + 1] = ' ';
    return strstr(words, padded);
}

/* Takes the last word off a name, as "Key" off "apiKey" and "KEY" off "API_KEY_2". */
static struct text take_last_word(struct text *name)
{
    const unsigned char *bytes = (const unsigned char *)name->data;
    size_t end = name->size, start;

    while (end && !isalpha(bytes[end - 1]))
        end--;
    for (start = end; start && isalpha(bytes[start - 1]); start--) {
        if (start < end && isupper(bytes[start]) && islower(bytes[start - 1]))
            break;
    }
    name->size = start;
    return end ? (struct text){name->data + start, end - start} : (struct text){0};
}

static bool ends_with_any(struct text word, const char *words)
{
    for (struct text ending; next_word(&words, &ending);) {
        if (word.size >= ending.size &&
            strncasecmp(word.data + word.size - ending.size, ending.data, ending.size) == 0)
            return true;
    }
    return false;
}

enum secrecy secrecy_of(struct text name)
{
    struct text rest = name;
    struct text last = take_last_word(&rest), before;

    if (last.size < 3 || !has_known_ending(last) || text_equal(name, text_of("PWD")))
        return SECRET_NO;
    before = take_last_word(&rest);
    if (word_among(before, " no ask with without skip use show prompt enable disable has is max "))
        return SECRET_NO;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (names[i].suffix ? ends_with_any(last, names[i].last) : word_among(last, names[i].last))
            return word_among(before, names[i].unless_after) ? names[i].instead : names[i].secrecy;
    }
    return SECRET_NO;
}

bool looks_generated(struct text value)
{
    size_t size = 0, changes = 0;
    int last = 0;

    /* Words and paths stay in one kind of character for long; generated text keeps changing. */
    for (; size < MIN_OF(value.size, (size_t)GENERATED_MAX); size++) {
        unsigned char byte = (unsigned char)value.data[size];
        int kind = isdigit(byte) ? 1 : isupper(byte) ? 2 : islower(byte) ? 3 : 0;

        if (!kind && (!byte || !strchr("_-+/%", byte)))
            break;
        changes += kind && last && kind != last;
        last = kind;
    }
    return size >= GENERATED_MIN && changes * 5 >= size;
}

/* A token has digits or capitals, which a package such as sk-learn-model-selection lacks. */
static size_t tail_length(struct text tail, bool dotted)
{
    bool varied = false;
    size_t size = 0;

    for (; size < tail.size && (dotted || tail.data[size] != '.'); size++)
        varied |=
            isdigit((unsigned char)tail.data[size]) || isupper((unsigned char)tail.data[size]);
    return varied ? size : 0;
}

size_t token_length(struct text word, bool dots, size_t *prefix)
{
    for (size_t i = 0; word.size >= TOKEN_MIN && i < ARRAY_SIZE(shapes); i++) {
        const char *start = shapes[i].prefix;
        size_t size, tail;

        if (word.data[0] != start[0] || memcmp(word.data, start, size = strlen(start)) != 0)
            continue;
        tail = tail_length((struct text){word.data + size, word.size - size},
                           dots && (strchr(start, '.') || strcmp(start, "eyJ") == 0));
        if (tail >= shapes[i].least) {
            *prefix = size;
            return size + tail;
        }
    }
    return 0;
}

uint32_t secret_options_of(struct text word)
{
    uint32_t options = 0;

    if (!has_known_ending(word))
        return 0;
    for (size_t i = 0; i < ARRAY_SIZE(secret_options); i++)
        options |= (uint32_t)word_among(word, secret_options[i].programs) << i;
    return options;
}

bool secret_option_find(uint32_t options, struct text word, struct secret_match *out)
{
    for (; options; options &= options - 1) {
        const struct secret_option *option = &secret_options[__builtin_ctz(options)];
        size_t size = strlen(option->option), switches = 0;

        /* As in curl -sSu. */
        while (size == 2 && option->after && switches + 2 < word.size &&
               strchr("sSLkfvi", word.data[switches + 1]))
            switches++;
        *out = (struct secret_match){option, options & (0 - options), size + switches};
        if (word.size >= out->size && (option->attached || word.size == out->size) &&
            memcmp(word.data + 1 + switches, option->option + 1, size - 1) == 0)
            return true;
    }
    return false;
}
