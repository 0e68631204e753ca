#include "container/opaque.h"

#include "base/list.h"
#include "base/mem.h"

struct runtime {
    const char *word, *name;
};

/* Kata comes first, since its handlers also name their hypervisor: kata-qemu, kata-fc. */
static const struct runtime handlers[] = {
    {"kata", "Kata Containers"},    {"runsc", "gVisor"}, {"gvisor", "gVisor"},
    {"firecracker", "Firecracker"}, {"krun", "libkrun"},
};

/* By the start of a program's name, since releases add a version or an architecture to it. */
static const struct runtime programs[] = {
    {"qemu-system-", "QEMU"},
    {"qemu-kvm", "QEMU"},
    {"firecracker", "Firecracker"},
    {"cloud-hypervisor", "Cloud Hypervisor"},
    {"containerd-shim-kata", "Kata Containers"},
    {"crosvm", "crosvm"},
    {"krun", "libkrun"},
    {"crun-krun", "libkrun"},
};

static struct text base_name(struct text path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;

    return slash ? (struct text){slash + 1, (size_t)(path.data + path.size - slash - 1)} : path;
}

/* Whether `text` starts with `word`, and the word does not run on as in "krunner". */
static bool starts_with_word(struct text text, const char *word)
{
    size_t size = strlen(word);

    if (text.size < size || memcmp(text.data, word, size) != 0)
        return false;
    return text.size == size || word[size - 1] == '-' || text.data[size] < 'a' ||
           text.data[size] > 'z';
}

const char *opaque_runtime_named(struct text name)
{
    name = base_name(name);
    for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
        for (size_t at = 0; at < name.size; at++) {
            bool boundary = !at || name.data[at - 1] < 'a' || name.data[at - 1] > 'z';

            if (boundary &&
                starts_with_word((struct text){name.data + at, name.size - at}, handlers[i].word))
                return handlers[i].name;
        }
    }
    return NULL;
}

static bool only_asks(struct text args)
{
    static const char *const questions[] = {"--version", "-version", "--help", "-help", "-h"};
    struct text argument;

    if (!list_next(&args, &argument) || args.size)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(questions); i++) {
        if (text_equal(argument, text_of(questions[i])))
            return true;
    }
    return false;
}

const char *opaque_runtime_started(struct text path, struct text args)
{
    struct text first = {0};

    list_next(&args, &first);
    /* runsc starts its kernel by running itself again under this name. */
    if (text_equal(first, text_of("runsc-sandbox")))
        return "gVisor";
    path = base_name(path);
    first = base_name(first);
    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        /* krun is a link to crun, so only its first argument tells. */
        if (starts_with_word(path, programs[i].word) || starts_with_word(first, programs[i].word))
            return only_asks(args) ? NULL : programs[i].name;
    }
    return NULL;
}
