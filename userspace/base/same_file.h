#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Whether `path`, from the folder `dir`, still leads to the open file. */
static inline bool leads_to_file(int dir, const char *path, int fd)
{
    struct stat named, held;

    return fstatat(dir, path, &named, 0) == 0 && fstat(fd, &held) == 0 &&
           named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}
