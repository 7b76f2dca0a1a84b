/* The least that a search for GPU descriptors can do: one readlink for each, on one thread. */
#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

static long count_links(const char *pid)
{
    char path[300], target[64];
    long count = 0;
    snprintf(path, sizeof path, "/proc/%s/fd", pid);
    DIR *folder = opendir(path);
    if (folder == NULL)
        return 0;
    const struct dirent *entry;
    while ((entry = readdir(folder)) != NULL)
        if (isdigit(entry->d_name[0]) && readlinkat(dirfd(folder), entry->d_name, target, sizeof target) > 0)
            count++;
    closedir(folder);
    return count;
}

int main(void)
{
    long count = 0;
    DIR *proc = opendir("/proc");
    const struct dirent *entry;
    while (proc != NULL && (entry = readdir(proc)) != NULL)
        if (isdigit(entry->d_name[0]))
            count += count_links(entry->d_name);
    return printf("%ld\n", count) < 0;
}
